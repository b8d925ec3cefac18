#include "slim/variant_folders.hpp"

#include <algorithm>
#include <map>

#include "audit/library_names.hpp"
#include "cuda/coverage.hpp"
#include "dependencies/chain.hpp"
#include "os/files.hpp"
#include "select/judge.hpp"
#include "select/search.hpp"

namespace archload::host::slim {
namespace {

using audit::Library;

struct Folder {
  std::multimap<std::string, const Library*> by_module;
  std::set<std::string> needed;  // by its libraries
};
using Folders = std::map<std::string, Folder>;

// libk.so.1 cannot stand in for libk.so.2.
std::string module_of(const Library& library) {
  const std::string name = os::file_name(library.shown);
  const size_t numbered = name.rfind(".so.");
  const std::string major =
      numbered == std::string::npos ? "" : split(name.substr(numbered + 4), ".")[0];
  return audit::module_name_of(name) + "/" + major;
}

// With precise math and without.
bool is_searched_first(const std::string& variant, Version gpu) {
  return contains(arch_folders({.gpu = gpu}, true), variant);
}

bool is_reached_from_outside(const std::string& path, const Folders& folders) {
  for (const auto& [other_path, others] : folders) {
    if (other_path == path) continue;
    for (const auto& [module, other] : others.by_module) {
      const Linkage& linkage = other->facts.linkage;
      for (const Strings* entries : {&linkage.rpath, &linkage.runpath, &linkage.needed}) {
        for (const std::string& entry : *entries) {
          const std::string place = os::normal_path(expand_origin(entry, "/" + other->shown));
          if ((place + "/").find("/" + path + "/") != std::string::npos) return true;
        }
      }
    }
  }
  return false;
}

bool is_served_from(const std::string& variant, const Library& library, const Folders& folders,
                    Version gpu) {
  const std::string own = os::parent_path(library.shown);
  const auto folder = folders.find(own.substr(0, own.size() - library.variant.size()) + variant);
  if (folder == folders.end()) return false;
  const auto [first, last] = folder->second.by_module.equal_range(module_of(library));
  return std::any_of(first, last, [&](const auto& other) {
    const LibraryFacts& facts = other.second->facts;
    return !facts.defect && coverage_of(facts.code, gpu) != Coverage::kNone;
  });
}

// A module's only build stays even if it is useless, since its package may import it regardless.
bool is_never_chosen(const Library& library, const Folders& folders, Version gpu) {
  const std::optional<Manifest>& manifest = library.facts.manifest;
  const bool fast_math = manifest ? manifest->fast_math : folder_implies_fast_math(library.variant);
  const bool unfit = coverage_of(library.facts.code, gpu) == Coverage::kNone;
  if (!unfit && !fast_math) return false;  // it may come to the rescue
  Strings earlier = arch_folders({.gpu = gpu}, false);
  // A package with a loader of its own may well prefer any file that runs to its generic one.
  if (unfit || manifest) earlier.emplace_back("generic");
  return std::any_of(earlier.begin(), earlier.end(), [&](const std::string& variant) {
    return is_served_from(variant, library, folders, gpu);
  });
}

bool is_unused_by(const Folder& folder, const Folders& folders, Version gpu) {
  if (is_searched_first(folder.by_module.begin()->second->variant, gpu)) return false;
  bool has_module = false;
  for (const auto& [module, library] : folder.by_module) {
    if (folder.needed.contains(os::file_name(library->shown))) continue;
    if (library->facts.defect || !is_never_chosen(*library, folders, gpu)) return false;
    has_module = true;
  }
  return has_module;
}

}  // namespace

std::set<std::string> unused_variant_folders(const std::vector<Library>& libraries,
                                             const std::set<std::string>& pinned,
                                             const Gpus& gpus) {
  Folders folders;
  for (const Library& library : libraries) {
    if (is_loose(library.kind)) continue;
    Folder& folder = folders[os::parent_path(library.shown)];
    folder.by_module.emplace(module_of(library), &library);
    folder.needed.insert(library.facts.linkage.needed.begin(), library.facts.linkage.needed.end());
  }
  std::set<std::string> unused;
  for (const auto& [path, folder] : folders) {
    if (!Arch::from_folder(os::file_name(path)) || pinned.contains(path)) continue;
    bool wanted = false;
    for (const Version gpu : gpus) wanted = wanted || !is_unused_by(folder, folders, gpu);
    if (!wanted && !is_reached_from_outside(path, folders)) unused.insert(path);
  }
  return unused;
}

}  // namespace archload::host::slim
