#include "cuda/system_layouts.hpp"

#include "cuda/catalog.hpp"
#include "os/environment.hpp"
#include "os/files.hpp"
#include "os/links.hpp"
#include "os/linux/loader.hpp"

namespace archload::host {
namespace {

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

// The last is a checkout that was built in place.
constexpr const char* kHomeLayouts[] = {"lib", "lib64", "build/lib"};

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
                                          "opt/nvidia/l4t-gpu-libs/*",
                                          ".singularity.d/libs"};

constexpr const char* kCompatLayouts[] = {"compat", "compat/lib.real", "cuda-compat"};

}  // namespace

const SystemLayouts& system_layouts() {
  static constexpr SystemLayouts kLayouts{kPipLayouts, kSitePackagesLayouts, kHomeLayouts,
                                          kPrefixLayouts};
  return kLayouts;
}

std::string runtime_name(int cuda_major) { return "libcudart.so." + std::to_string(cuda_major); }

// ROOT for ROOT/lib64 or ROOT/targets/x86_64-linux/lib.
std::string root_above(const std::string& library_folder) {
  const std::string parent = os::parent_path(library_folder);
  const std::string targets = os::parent_path(parent);
  return os::file_name(targets) == "targets" ? os::parent_path(targets) : parent;
}

Strings usual_toolkit_roots() {
  Strings roots = newest_first(os::expand_glob("/usr/local", "cuda-[0-9]*"));
  roots.insert(roots.begin(), "/usr/local/cuda");
  roots.emplace_back("/opt/cuda");
  return roots;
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

}  // namespace archload::host
