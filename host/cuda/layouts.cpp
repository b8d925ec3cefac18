#include "cuda/layouts.hpp"

#include <set>

#include "cuda/catalog.hpp"
#include "os/environment.hpp"
#include "os/files.hpp"
#include "os/links.hpp"
#include "os/loader.hpp"
#include "os/process.hpp"

namespace archload::host {
namespace {

struct PipLayout {
  const char* pattern;
  int cuda_major;
  bool major_in_name = false;
};

// From CUDA 13 the toolkit's wheels share one folder; before, each had its own.
constexpr PipLayout kPipLayouts[] = {{"nvidia/cu13/lib", 13, true},
                                     {"nvidia/*/cu13/lib", 13, true},
                                     {"nvidia/cu12/lib", 12, true},
                                     {"nvidia/*/cu12/lib", 12, true},
                                     {"nvidia/cu[0-9][0-9]/lib", 0},
                                     {"nvidia/*/lib", 12},
                                     {"nvidia/cuda_nvcc/nvvm/lib64", 12},
                                     {"cusparselt/lib", 0},
                                     {"cutensor/lib", 0},
                                     {"cuquantum/lib", 0},
                                     {"nvpl/lib", 0}};

// Under NCCL_HOME and the like. The last is a checkout that was built in place.
constexpr const char* kHomeLayouts[] = {"lib", "lib64", "build/lib"};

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

// Keeps the first of the entries that are one file or folder, and drops those that are nothing.
template <class Entry>
void drop_repeats(std::vector<Entry>& entries) {
  std::set<os::FileIdentity> seen;
  std::vector<Entry> kept;
  for (Entry& entry : entries) {
    const std::optional<os::FileIdentity> identity = os::identify(entry.path);
    if (!identity || seen.contains(*identity)) continue;
    // A folder that serves one family leaves its place further on to the other libraries.
    if constexpr (requires { entry.family; }) {
      if (entry.family.empty()) seen.insert(*identity);
    } else {
      seen.insert(*identity);
    }
    kept.push_back(std::move(entry));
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

std::vector<LibraryFolder> loader_folders() {
  const Strings from_variable = os::library_path_folders();
  std::vector<LibraryFolder> folders;
  for (const std::string& folder : os::system_library_folders()) {
    folders.push_back({folder, contains(from_variable, folder) ? "LD_LIBRARY_PATH" : "system",
                       runtime_major({folder})});
  }
  return folders;
}

// ROOT for ROOT/lib64 or ROOT/targets/x86_64-linux/lib.
std::string root_above(const std::string& library_folder) {
  const std::string parent = os::parent_path(library_folder);
  const std::string targets = os::parent_path(parent);
  return os::file_name(targets) == "targets" ? os::parent_path(targets) : parent;
}

// A tree of links is a toolkit in its own right. The home of a lone link, such as ~/bin, is not.
void add_toolkits_of(const std::string& nvcc, std::vector<Found>& roots) {
  for (const std::string& name : os::link_chain(nvcc)) {
    const std::string root = os::parent_path(os::parent_path(name));
    if (name == os::real_path(nvcc) || os::is_file(name + ".profile")) {
      roots.push_back({root, "nvcc"});
    }
  }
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
  for (const std::string& name : os::own_module_names()) {
    append_unique(folders, site_packages_above(name));
  }
  std::erase(folders, "");
  return folders;
}

std::vector<Found> toolkit_roots() {
  std::vector<Found> roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    roots.push_back({folder_from_environment(variable), variable});
  }
  for (const std::string& nvcc : os::find_programs("nvcc")) add_toolkits_of(nvcc, roots);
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
        folders.push_back({path, "pip", layout.cuda_major, layout.major_in_name});
      }
    }
  }
  if (const std::string prefix = folder_from_environment("CONDA_PREFIX"); !prefix.empty()) {
    add_prefix({prefix, "conda"}, folders);
  }
  const std::vector<LibraryFolder> loaders = loader_folders();
  folders.insert(folders.end(), loaders.begin(), loaders.end());
  for (const LibraryHome& home : kLibraryHomes) {
    const std::string root = folder_from_environment(home.variable);
    if (root.empty()) continue;
    for (const char* layout : kHomeLayouts) {
      folders.push_back(
          {.path = os::join_path(root, layout), .via = home.variable, .family = home.family});
    }
  }
  for (const Found& root : toolkit_roots()) add_prefix(root, folders);
  // The loader's path leads to a toolkit's runtime, but not to its NVVM or CUPTI.
  for (const LibraryFolder& folder : loaders) {
    if (folder.cuda_major != 0) add_prefix({root_above(folder.path), "toolkit"}, folders);
  }
  drop_repeats(folders);
  return folders;
}

std::vector<Found> driver_files() {
  std::vector<Found> files;
  const auto add_from = [&](const Strings& folders, const char* via) {
    for (const std::string& folder : folders) {
      files.push_back({os::join_path(folder, kDriverSoname), via});
    }
  };
  add_from(os::library_path_folders(), "LD_LIBRARY_PATH");
  for (const std::string& path : os::cached_library_paths(kDriverSoname)) {
    files.push_back({path, "system"});
  }
  for (const std::string& folder : os::default_library_folders()) {
    add_from(os::folders_searched_in(folder), "system");
  }
  // The loader stops there. It knows the rest of ld.so.conf only once ldconfig has run.
  add_from(os::system_library_folders(), "system");
  for (const char* pattern : kDriverFolders) add_from(os::expand_glob("/", pattern), "system");
  std::vector<Found> prefixes = toolkit_roots();
  prefixes.push_back({folder_from_environment("CONDA_PREFIX"), "conda"});
  for (const Found& prefix : prefixes) {
    if (prefix.path.empty()) continue;
    for (const char* layout : kCompatLayouts)
      add_from({os::join_path(prefix.path, layout)}, "compat");
  }

  Strings seen;
  std::erase_if(files, [&](const Found& file) {
    if (!os::identify(file.path) && !os::is_link(file.path)) return true;
    const std::string real = os::real_path(file.path);
    if (contains(seen, real)) return true;
    seen.push_back(real);
    return false;
  });
  return files;
}

bool is_compat_driver(const std::string& path) {
  const Strings names = os::link_chain(path);
  return std::any_of(names.begin(), names.end(), [](const std::string& name) {
    const std::string folder = os::parent_path(name);
    return folder.ends_with("compat") || os::parent_path(folder).ends_with("/compat");
  });
}

}  // namespace archload::host
