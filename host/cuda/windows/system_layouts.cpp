#include "cuda/system_layouts.hpp"

#include <fmt/core.h>

#include "cuda/catalog.hpp"
#include "os/environment.hpp"
#include "os/files.hpp"
#include "os/process.hpp"
#include "os/windows/loader.hpp"

namespace archload::host {
namespace {

// From CUDA 13 the toolkit's wheels share one folder; before, each had its own.
constexpr PipLayout kPipLayouts[] = {{"nvidia/cu13/bin/x86_64", 13, true},
                                     {"nvidia/cu13/bin", 13, true},
                                     {"nvidia/cu12/bin", 12, true},
                                     {"nvidia/cu[0-9][0-9]/bin/x86_64", 0},
                                     {"nvidia/*/bin", 12},
                                     {"nvidia/cuda_nvcc/nvvm/bin", 12},
                                     {"cutensor/bin", 0}};

constexpr const char* kSitePackagesLayouts[] = {"Lib/site-packages"};

constexpr const char* kHomeLayouts[] = {"bin/x64", "bin"};

// CUDA 13 has its DLLs in x64, and may have Arm's above it. Library is conda's.
constexpr const char* kPrefixLayouts[] = {"bin/x64",
                                          "bin",
                                          "nvvm/bin/x64",
                                          "nvvm/bin",
                                          "extras/CUPTI/lib64",
                                          "Library/bin/x64",
                                          "Library/bin",
                                          "Library/nvvm/bin/x64",
                                          "Library/nvvm/bin"};

}  // namespace

const SystemLayouts& system_layouts() {
  static constexpr SystemLayouts kLayouts{kPipLayouts, kSitePackagesLayouts, kHomeLayouts,
                                          kPrefixLayouts};
  return kLayouts;
}

std::string runtime_name(int cuda_major) {
  return fmt::format("cudart64_{}.dll", cuda_major == 11 ? 110 : cuda_major);
}

// ROOT for ROOT/bin or ROOT/bin/x64.
std::string root_above(const std::string& library_folder) {
  const std::string parent = os::parent_path(library_folder);
  return lowercase(os::file_name(library_folder)) == "x64" ? os::parent_path(parent) : parent;
}

// Each installer sets a variable such as CUDA_PATH_V12_8, wherever it was told to install.
Strings usual_toolkit_roots() {
  Strings roots;
  for (const std::string& name : os::environment_names()) {
    if (name.starts_with("CUDA_PATH_V")) roots.push_back(folder_from_environment(name.c_str()));
  }
  if (const std::string programs = folder_from_environment("ProgramFiles"); !programs.empty()) {
    const Strings usual = os::expand_glob(programs, "NVIDIA GPU Computing Toolkit/CUDA/v[0-9]*");
    roots.insert(roots.end(), usual.begin(), usual.end());
  }
  return newest_first(roots);
}

std::vector<Found> driver_files() {
  const std::string path = os::join_path(os::system32_folder(), kDriverSoname);
  if (!os::identify(path)) return {};
  return {{path, "system"}};
}

}  // namespace archload::host
