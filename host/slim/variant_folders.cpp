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
using Folder = std::vector<const Library*>;
using Folders = std::map<std::string, Folder>;

std::string module_of(const Library& library) {
  return audit::module_name_of(os::file_name(library.shown));
}

// With precise math and without.
bool is_searched_first(const std::string& variant, Version gpu) {
  return contains(arch_folders({.gpu = gpu}, true), variant);
}

bool is_needed_within(const Library& library, const Folder& folder) {
  return std::any_of(folder.begin(), folder.end(), [&](const Library* other) {
    return contains(other->facts.linkage.needed, os::file_name(library.shown));
  });
}

bool is_reached_from_outside(const std::string& path, const Folders& folders) {
  for (const auto& [other_path, others] : folders) {
    if (other_path == path) continue;
    for (const Library* other : others) {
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
  return folder != folders.end() &&
         std::any_of(folder->second.begin(), folder->second.end(), [&](const Library* other) {
           return module_of(*other) == module_of(library) && !other->facts.defect &&
                  coverage_of(other->facts.code, gpu) != Coverage::kNone;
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
  if (is_searched_first(folder[0]->variant, gpu)) return false;
  bool has_module = false;
  for (const Library* library : folder) {
    if (is_needed_within(*library, folder)) continue;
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
    folders[os::parent_path(library.shown)].push_back(&library);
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
