#include "cuda/layouts.hpp"

#include <set>

#include "base/environment.hpp"
#include "os/files.hpp"
#include "os/loader.hpp"
#include "os/process.hpp"

namespace archload::host {
namespace {

struct PipLayout {
  const char* pattern;
  int cuda_major;
};

// From CUDA 13 the toolkit's wheels share one folder; before, each had its own.
constexpr PipLayout kPipLayouts[] = {{"nvidia/cu13/lib", 13}, {"nvidia/cu[0-9][0-9]/lib", 0},
                                     {"nvidia/*/lib", 12},    {"nvidia/cuda_nvcc/nvvm/lib64", 12},
                                     {"cusparselt/lib", 0},   {"cutensor/lib", 0}};

// Under a conda prefix or a toolkit's root.
constexpr const char* kPrefixLayouts[] = {"lib64", "lib", "targets/*/lib", "nvvm/lib64",
                                          "extras/CUPTI/lib64"};

constexpr const char* kSitePackagesLayouts[] = {"lib/python3*/site-packages",
                                                "lib64/python3*/site-packages"};

constexpr const char* kDriverFolders[] = {"usr/local/nvidia/lib64",
                                          "usr/local/nvidia/lib",
                                          "usr/lib/wsl/lib",
                                          "run/opengl-driver/lib",
                                          "usr/lib/*-linux-gnu/nvidia/current",
                                          "usr/lib/*-linux-gnu/nvidia",
                                          "usr/lib/*-linux-gnu/tegra",
                                          ".singularity.d/libs"};

constexpr const char* kCompatLayouts[] = {"compat", "compat/lib.real", "cuda-compat"};

template <class Entry>
void drop_repeats(std::vector<Entry>& entries) {
  std::set<os::FileIdentity> seen;
  std::vector<Entry> kept;
  for (Entry& entry : entries) {
    const std::optional<os::FileIdentity> identity = os::identify(entry.path);
    if (identity && seen.insert(*identity).second) kept.push_back(std::move(entry));
  }
  entries = std::move(kept);
}

// Sonames such as libnvvm.so.4 don't tell the CUDA version, but the runtime beside them does.
int runtime_major(const Strings& folders) {
  for (const std::string& folder : folders) {
    for (int major = 19; major >= 11; --major) {
      if (os::is_file(folder + "/libcudart.so." + std::to_string(major))) return major;
    }
  }
  return 0;
}

void add_prefix(const Found& prefix, std::vector<LibraryFolder>& folders) {
  Strings paths;
  for (const char* layout : kPrefixLayouts) {
    for (const std::string& path : os::expand_glob(prefix.path, layout)) paths.push_back(path);
  }
  const int major = runtime_major(paths);
  for (const std::string& path : paths) folders.push_back({path, prefix.via, major});
}

std::vector<Found> loader_folders() {
  Strings from_variable;
  for (const std::string& entry : os::library_path_entries()) {
    if (entry.starts_with('/')) from_variable.push_back(os::absolute_path(entry));
  }
  std::vector<Found> folders;
  for (const std::string& folder : os::system_library_folders()) {
    folders.push_back({folder, contains(from_variable, folder) ? "LD_LIBRARY_PATH" : "system"});
  }
  return folders;
}

}  // namespace

std::string site_packages_above(const std::string& path) {
  for (const std::string_view name : {"/site-packages/", "/dist-packages/"}) {
    const size_t at = path.rfind(name);
    if (at != std::string::npos) return path.substr(0, at + name.size() - 1);
  }
  return "";
}

Strings site_packages_folders(const Strings& named) {
  Strings folders = named;
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const std::string prefix = folder_from_environment(variable);
    if (prefix.empty()) continue;
    for (const char* layout : kSitePackagesLayouts) {
      for (const std::string& path : os::expand_glob(prefix, layout)) append_unique(folders, path);
    }
  }
  append_unique(folders, site_packages_above(os::own_module_path()));
  std::erase(folders, "");
  return folders;
}

std::vector<Found> toolkit_roots() {
  std::vector<Found> roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    roots.push_back({folder_from_environment(variable), variable});
  }
  for (const std::string& nvcc : os::find_programs("nvcc")) {
    roots.push_back({os::parent_path(os::parent_path(os::real_path(nvcc))), "nvcc"});
  }
  roots.push_back({"/usr/local/cuda", "toolkit"});
  Strings versioned = os::expand_glob("/usr/local", "cuda-[0-9]*");
  const auto version = [](const std::string& root) {
    return parse_dotted(root.substr(root.rfind('-') + 1));
  };
  std::stable_sort(versioned.begin(), versioned.end(),
                   [&](const auto& a, const auto& b) { return version(a) > version(b); });
  for (const std::string& root : versioned) roots.push_back({root, "toolkit"});
  roots.push_back({"/opt/cuda", "toolkit"});
  drop_repeats(roots);
  return roots;
}

std::vector<LibraryFolder> cuda_library_folders(const Strings& named_site_packages) {
  std::vector<LibraryFolder> folders;
  for (const std::string& site_packages : site_packages_folders(named_site_packages)) {
    for (const PipLayout& layout : kPipLayouts) {
      for (const std::string& path : os::expand_glob(site_packages, layout.pattern)) {
        folders.push_back({path, "pip", layout.cuda_major});
      }
    }
  }
  if (const std::string prefix = folder_from_environment("CONDA_PREFIX"); !prefix.empty()) {
    add_prefix({prefix, "conda"}, folders);
  }
  for (const Found& folder : loader_folders()) {
    folders.push_back({folder.path, folder.via, runtime_major({folder.path})});
  }
  for (const Found& root : toolkit_roots()) add_prefix(root, folders);
  drop_repeats(folders);
  return folders;
}

std::vector<Found> driver_folders() {
  std::vector<Found> folders = loader_folders();
  for (const char* pattern : kDriverFolders) {
    for (const std::string& path : os::expand_glob("/", pattern))
      folders.push_back({path, "system"});
  }
  // Some images list a compat folder in ld.so.conf; only LD_LIBRARY_PATH can put one first.
  std::stable_partition(folders.begin(), folders.end(), [](const Found& folder) {
    return folder.via != "system" || folder.path.find("/compat") == std::string::npos;
  });
  std::vector<Found> prefixes = toolkit_roots();
  prefixes.push_back({folder_from_environment("CONDA_PREFIX"), "conda"});
  for (const Found& prefix : prefixes) {
    if (prefix.path.empty()) continue;
    for (const char* layout : kCompatLayouts) {
      folders.push_back({os::join_path(prefix.path, layout), "compat"});
    }
  }
  drop_repeats(folders);
  return folders;
}

}  // namespace archload::host
