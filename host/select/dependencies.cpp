#include "select/dependencies.hpp"

#include "binary/limits.hpp"
#include "cuda/catalog.hpp"
#include "cuda/driver.hpp"
#include "cuda/libraries.hpp"
#include "os/files.hpp"
#include "os/loader.hpp"
#include "os/process.hpp"

namespace archload::host {
namespace {

std::string expand_origin(std::string entry, const std::string& library_path) {
  const std::string origin = os::parent_path(library_path);
  for (const std::string_view token : {"${ORIGIN}", "$ORIGIN"}) {
    for (size_t at = entry.find(token); at != std::string::npos;
         at = entry.find(token, at + origin.size())) {
      entry.replace(at, token.size(), origin);
    }
  }
  return entry.empty() ? "." : entry;
}

void append_expanded(Strings& folders, const Strings& entries, const std::string& library_path) {
  for (const std::string& entry : entries) {
    if (folders.size() < limits::kDependencies)
      folders.push_back(expand_origin(entry, library_path));
  }
}

// What these stand for is compiled into the loader.
bool has_unknown_token(const std::string& path) {
  constexpr const char* kTokens[] = {"$LIB", "${LIB}", "$PLATFORM", "${PLATFORM}"};
  return std::any_of(std::begin(kTokens), std::end(kTokens),
                     [&](const char* token) { return path.find(token) != std::string::npos; });
}

// The loader passes over what it cannot open and other processors' files, and stops at the rest.
bool take(Dependency& dependency, const std::string& path, const std::string& via) {
  if (!os::is_file(path)) return false;
  LibraryFacts facts = read_library(path, Depth::kLinkage);
  const bool passed_over = facts.defect ? facts.defect->verdict == Verdict::kUnreadable
                                        : facts.machine != native_machine_name();
  if (passed_over) return false;
  dependency.path = os::absolute_path(path);
  dependency.via = via;
  dependency.facts = std::move(facts);
  return true;
}

bool take_from(Dependency& dependency, const Strings& folders, const std::string& via) {
  for (const std::string& folder : folders) {
    append_unique(dependency.folders_tried, folder);
    if (take(dependency, os::join_path(folder, dependency.soname), via)) return true;
    for (const std::string& tuned : os::expand_glob(folder, "glibc-hwcaps/*")) {
      if (take(dependency, os::join_path(tuned, dependency.soname), via)) return true;
    }
  }
  return false;
}

class Resolver {
 public:
  Resolver(const std::string& path, const Linkage& linkage, const DependencyRules& rules)
      : rules_(rules), loaded_(os::loaded_libraries()) {
    chain_.push_back({.soname = linkage.soname, .path = path, .via = "loader"});
    chain_[0].facts.linkage = linkage;
  }

  DependencyChain run() {
    for (size_t index = 0; index < chain_.size(); ++index) {
      for (const std::string& soname : Strings(chain_[index].facts.linkage.needed)) {
        if (chain_.size() > limits::kDependencies || is_resolved(soname)) continue;
        Dependency dependency{.soname = soname, .needed_by = index};
        resolve(dependency);
        chain_.push_back(std::move(dependency));
      }
    }
    return std::move(chain_);
  }

 private:
  bool is_resolved(const std::string& soname) const {
    return std::any_of(chain_.begin(), chain_.end(), [&](const Dependency& known) {
      return known.soname == soname || known.facts.linkage.soname == soname;
    });
  }

  void resolve(Dependency& dependency) {
    const std::string& soname = dependency.soname;
    if (take_loaded(dependency)) return;
    if (std::any_of(rules_.provided.begin(), rules_.provided.end(),
                    [&](const std::string& glob) { return os::matches_glob(glob, soname); }) ||
        (soname == kDriverSoname && driver().version)) {
      dependency.via = "provided";
      return;
    }
    if (soname.find('/') != std::string::npos) {
      const std::string path = expand_origin(soname, chain_[dependency.needed_by].path);
      if (!take(dependency, path, "loader") && has_unknown_token(path)) dependency.via = "unknown";
      return;
    }
    const bool found = is_cuda_library(soname)
                           ? take_from(dependency, own_folders(dependency.needed_by), "rpath") ||
                                 take_from_cuda_folders(dependency) || take_as_loader(dependency)
                           : take_as_loader(dependency) || take_from_cuda_folders(dependency);
    const Strings& tried = dependency.folders_tried;
    if (!found && std::any_of(tried.begin(), tried.end(), has_unknown_token)) {
      dependency.via = "unknown";
    }
  }

  bool take_loaded(Dependency& dependency) const {
    for (const os::LoadedLibrary& library : loaded_) {
      if (library.soname != dependency.soname) continue;
      dependency.via = "already-loaded";
      dependency.path = library.path;
      // Only its versions matter: it is in memory with all that it needs, whatever is on disk now.
      if (!rules_.skip_loaded) {
        dependency.facts.linkage.versions_defined =
            read_library(library.path, Depth::kLinkage).linkage.versions_defined;
      }
      return true;
    }
    return false;
  }

  // RPATH is inherited from whatever led here, and RUNPATH is not.
  Strings rpath_folders(size_t index) const {
    Strings folders;
    if (!chain_[index].facts.linkage.runpath.empty()) return folders;
    for (;; index = chain_[index].needed_by) {
      append_expanded(folders, chain_[index].facts.linkage.rpath, chain_[index].path);
      if (index == 0) break;
    }
    const std::string program = os::executable_path();
    append_expanded(folders, read_library(program, Depth::kLinkage).linkage.rpath, program);
    return folders;
  }

  Strings runpath_folders(size_t index) const {
    Strings folders;
    append_expanded(folders, chain_[index].facts.linkage.runpath, chain_[index].path);
    return folders;
  }

  // A CUDA library's own companions, as cuBLASLt is to cuBLAS, come from its folder.
  Strings own_folders(size_t index) const {
    Strings folders = rpath_folders(index);
    for (const std::string& folder : runpath_folders(index)) folders.push_back(folder);
    if (is_cuda_library(chain_[index].soname))
      folders.push_back(os::parent_path(chain_[index].path));
    return folders;
  }

  bool take_as_loader(Dependency& dependency) const {
    if (take_from(dependency, rpath_folders(dependency.needed_by), "loader") ||
        take_from(dependency, os::library_path_entries(), "loader") ||
        take_from(dependency, runpath_folders(dependency.needed_by), "loader")) {
      return true;
    }
    for (const std::string& path : os::cached_library_paths(dependency.soname)) {
      if (take(dependency, path, "loader")) return true;
    }
    return take_from(dependency, os::default_library_folders(), "loader");
  }

  bool take_from_cuda_folders(Dependency& dependency) {
    if (dependency.soname == kDriverSoname) return false;
    if (!cuda_folders_) {
      Strings site_packages = rules_.site_packages;
      site_packages.push_back(site_packages_above(chain_[0].path));
      cuda_folders_ = cuda_library_folders(site_packages);
    }
    for (const LibraryFolder& folder : *cuda_folders_) {
      append_unique(dependency.folders_tried, folder.path);
    }
    const std::optional<Found> found = find_soname(dependency.soname, *cuda_folders_);
    return found && take(dependency, found->path, found->via);
  }

  const DependencyRules& rules_;
  const std::vector<os::LoadedLibrary> loaded_;
  std::optional<std::vector<LibraryFolder>> cuda_folders_;
  DependencyChain chain_;
};

}  // namespace

bool Dependency::needs_preloading() const {
  return !path.empty() && via != "loader" && via != "already-loaded";
}

DependencyChain resolve_dependencies(const std::string& path, const Linkage& linkage,
                                     const DependencyRules& rules) {
  return Resolver(path, linkage, rules).run();
}

}  // namespace archload::host
