// The two back ends. Every problem has at least one row.
#pragma once

#include <atomic>

#include "problems.hpp"

namespace common_ops::cpu {

void run(const NormProblem& problem);
void run(const ActivationProblem& problem);
void run(const MergeProblem& problem);
void run(const RotaryProblem& problem);
void run(const RouterProblem& problem);
void run(const RenormProblem& problem);

}  // namespace common_ops::cpu

namespace common_ops::gpu {

struct Device {
  int multiprocessors = 0;
  int shared_bytes_per_block = 0;
  // 0 until the first renormalisation. Finding it loads kernels, which is too slow for init.
  mutable std::atomic<int> largest_cluster = 0;
  // Whether the image that the driver picked was compiled for 9.0 or later, and so has dependent
  // launch and clusters. A new GPU running older PTX has neither.
  bool has_hopper_features = false;
};

struct Launch {
  const Device& device;
  void* stream = nullptr;
  bool dependent = false;  // programmatic dependent launch
};

// Describes the current device. Returns null, or CUDA's complaint.
const char* describe(Device& device);

// A failed launch is left as CUDA's last error, which the plugin layer reports.
void run(const NormProblem& problem, const Launch& launch);
void run(const ActivationProblem& problem, const Launch& launch);
void run(const MergeProblem& problem, const Launch& launch);
void run(const RotaryProblem& problem, const Launch& launch);
void run(const RouterProblem& problem, const Launch& launch);
void run(const RenormProblem& problem, const Launch& launch);

}  // namespace common_ops::gpu
