#include "check/needs.hpp"

#include <fmt/core.h>

#include "audit/dependencies.hpp"
#include "cuda/catalog.hpp"
#include "cuda/layouts.hpp"
#include "diagnose/diagnosis.hpp"
#include "os/files.hpp"
#include "select/kind.hpp"

namespace archload::host::checking {

using audit::Library;

Needs::Needs(const Environment& environment, const Inventory& inventory,
             const audit::Package& package)
    : environment_(environment) {
  std::map<std::string, const Library*> by_path;
  const auto add = [&](const Library& library) {
    if (library.kind != FileKind::kLibrary) return;
    by_path[library.path] = &library;
    by_name_.emplace(lowercase(os::file_name(library.path)), &library);
    by_name_.emplace(lowercase(library.facts.linkage.soname), &library);
  };
  for (const Library& library : package.libraries) add(library);
  for (const auto& [name, library] : inventory.other_libraries) add(library);
  for (const auto& [name, target] : inventory.links) {
    if (by_path.contains(target)) by_name_.emplace(name, by_path[target]);
  }
}

std::optional<Judgement> Needs::find_fault(const Library& library) const {
  std::vector<const Library*> found{&library};  // beside the chain; null for what is not read
  std::optional<Judgement> fault;
  const DependencyChain chain = follow_dependencies(
      library.path, library.facts.linkage, [&](Dependency& next, const DependencyChain&) {
        const Library& needer = *found[next.needed_by];
        const std::string name = os::file_name(next.soname);
        const bool is_given = audit::is_on_every_machine(name) || name.starts_with("libpython");
        const Library* own = found.emplace_back(is_given ? nullptr : find(name, needer));
        if (own != nullptr) next.facts.linkage = own->facts.linkage;
        if (fault || is_given) return;
        const std::string needs =
            &needer == &library ? "needs" : fmt::format("needs {}, which needs", needer.shown);
        if (own != nullptr && own->facts.defect) {
          fault = {Verdict::kLoadFailed,
                   fmt::format("{} {}, which {}", needs, own->shown, own->facts.defect->detail),
                   "Reinstall the package that holds it."};
        } else if (own == nullptr && !is_on_this_machine(name, needer)) {
          fault = {
              Verdict::kMissingLibrary, fmt::format("{} {}, which is not installed", needs, name),
              is_provided(name, with_frameworks({})) ? "Install the PyTorch that it was built for."
                                                     : remedy_for_missing_library(name)};
        }
      });
  const std::string unlisted = unlisted_library(library.facts.linkage, chain);
  return fault || unlisted.empty() ? fault : describe_unlisted("needs", unlisted);
}

// Of several copies, the nearest.
const Library* Needs::find(const std::string& soname, const Library& needer) const {
  const auto [first, last] = by_name_.equal_range(lowercase(soname));
  const auto nearest = std::ranges::max_element(first, last, {}, [&](const auto& entry) {
    return std::ranges::mismatch(needer.path, entry.second->path).in1 - needer.path.begin();
  });
  return nearest == last ? nullptr : nearest->second;
}

bool Needs::is_on_this_machine(const std::string& soname, const Library& needer) const {
  if (environment_.is_image) return false;
  if (!machine_folders_) {
    machine_folders_.emplace();
    for (const LibraryFolder& folder : cuda_library_folders({})) {
      // Another environment's do not count.
      if (folder.via != "pip" && folder.via != "conda") machine_folders_->push_back(folder.path);
    }
  }
  Strings folders = *machine_folders_;
  for (const Strings* entries : {&needer.facts.linkage.rpath, &needer.facts.linkage.runpath}) {
    for (const std::string& entry : *entries) folders.push_back(expand_origin(entry, needer.path));
  }
  return std::ranges::any_of(folders, [&](const std::string& folder) {
    return os::is_file(os::join_path(folder, soname));
  });
}

}  // namespace archload::host::checking
