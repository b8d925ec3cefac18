// Which image runs on which GPU and driver.
#pragma once

#include <optional>
#include <string>

#include "base/target.hpp"
#include "binary/images.hpp"

namespace archload::host {

enum class Coverage {
  kSass,     // every container has SASS that runs
  kPtx,      // every container is served, some only by PTX
  kPartial,  // some containers are served and some are not
  kNone,
  kUnknown,
};

constexpr const char* coverage_name(Coverage coverage) {
  constexpr const char* kNames[] = {"sass", "ptx", "partial", "none", "unknown"};
  return kNames[static_cast<int>(coverage)];
}

constexpr bool is_served(Coverage coverage) {
  return coverage == Coverage::kSass || coverage == Coverage::kPtx;
}

// The setting, such as "CUDA_FORCE_PTX_JIT=1", that keeps the driver from each kind of image.
struct ImageSwitches {
  std::string against_sass{};
  std::string against_ptx{};

  const std::string& against(ImageKind kind) const {
    return kind == ImageKind::kSass ? against_sass : against_ptx;
  }
};

// Without `driver`, it is taken to be new enough.
Coverage coverage_of(const DeviceCode& code, Version gpu, std::optional<Version> driver = {},
                     const ImageSwitches& switches = {});
Coverage coverage_of(const Container& container, Version gpu, std::optional<Version> driver = {},
                     const ImageSwitches& switches = {});

// Whether any driver might run the image on that GPU.
bool may_run(const Image& image, Version gpu);

// The GPUs that listings show a column for.
inline constexpr Version kListedGpus[] = {{7, 0},  {7, 5},  {8, 0},  {8, 6},  {8, 7},
                                          {8, 8},  {8, 9},  {9, 0},  {10, 0}, {10, 3},
                                          {10, 7}, {11, 0}, {12, 0}, {12, 1}};

}  // namespace archload::host
