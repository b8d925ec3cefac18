// Finding CUDA's libraries. Nothing here loads one, apart from the driver.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cuda/layouts.hpp"

namespace archload::host {

// The first library of exactly this soname that the processor can load. For NVRTC, a folder that
// also holds its builtins comes first.
std::optional<Found> find_soname(const std::string& soname,
                                 const std::vector<LibraryFolder>& folders);

struct LibraryQuery {
  std::string name;    // a short name such as "nvrtc", a soname, or "driver"
  int cuda_major = 0;  // 0: the newest that the driver can run
  Strings site_packages{};
};

struct LibrarySearch {
  std::optional<Found> found;
  std::string problem;  // why not, and the remedy
};

LibrarySearch find_cuda_library(const LibraryQuery& query);

// "libnvrtc.so.13 at /path", for each other version of the soname in these folders.
Strings other_versions(const std::string& soname, const Strings& folders);

// NVRTC opens its builtins by name when it first compiles. This is the file beside it, if any.
std::optional<std::string> builtins_beside(const std::string& nvrtc_path);

}  // namespace archload::host
