// Fake machines, through stand-ins for the driver and NVML. stand_in_gpus.h lists their settings.
#pragma once

#include <string>

#include "support/process.hpp"

namespace archload::test {

inline constexpr const char* kStandInFolder = ARCHLOAD_TEST_BUILD_DIR "/tests/stand_in";

// The environment of a process that sees these GPUs, such as "9.0,12.0". They cannot run kernels.
inline Environment with_gpus(const std::string& capabilities, Environment more = {}) {
  more.emplace("STAND_IN_GPUS", capabilities);
  if (!kOnWindows) more.emplace("LD_LIBRARY_PATH", kStandInFolder);  // there, they are in System32
  return more;
}

// Hides the real GPUs of a machine that has some.
inline Environment without_gpus(Environment more = {}) { return with_gpus("", std::move(more)); }

}  // namespace archload::test
