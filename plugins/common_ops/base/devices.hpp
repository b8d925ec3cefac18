// The two back ends. A family declares `run(problem, cpu::ThisThread)` and `run(problem, launch)`
// for each of its problems. A failed launch is left as CUDA's last error, which the plugin layer
// reports.
#pragma once

#include "base/tuning.hpp"

namespace common_ops::cpu {

struct ThisThread {};

}  // namespace common_ops::cpu

namespace common_ops::gpu {

struct Device {
  int index = 0;
  Tuning tuning;
  int shared_bytes_per_block = 0;
  // Whether the image that the driver picked was compiled for 9.0 or later, and so has dependent
  // launch and bulk copies. A new GPU running older PTX has neither.
  bool has_hopper_features = false;
  bool allows_dependent_launch = false;
};

struct Launch {
  const Device& device;
  void* stream = nullptr;
  bool dependent = false;         // programmatic dependent launch
  bool constant_weights = false;  // the caller's promise that no running kernel writes them

  const Tuning& tuning() const { return device.tuning; }
};

// Describes the current device. Returns null, or CUDA's complaint.
const char* describe(Device& device);

}  // namespace common_ops::gpu
