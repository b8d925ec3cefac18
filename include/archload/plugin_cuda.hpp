// CUDA helpers for plugin authors. plugin.hpp includes this when ARCHLOAD_WITH_CUDA is defined.
#pragma once

#include <cuda_runtime_api.h>

#include <archload/plugin_args.hpp>

namespace archload {

// Ends the op if a CUDA runtime call failed. `doing` completes "CUDA failed while ...".
inline void check_cuda(cudaError_t error, const char* doing) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // or the next op would be blamed for it
  fail(error == cudaErrorMemoryAllocation ? ARCHLOAD_OUT_OF_MEMORY : ARCHLOAD_OP_FAILED,
       "CUDA failed while %s: %s (%s, %d)", doing, cudaGetErrorString(error),
       cudaGetErrorName(error), static_cast<int>(error));
}

// Makes a GPU current for a scope, switching only if another one is.
class DeviceGuard {
 public:
  explicit DeviceGuard(int index) {
    int current = 0;
    check_cuda(cudaGetDevice(&current), "reading the current device");
    if (current == index) return;
    check_cuda(cudaSetDevice(index), "switching device");
    previous_ = current;
  }
  ~DeviceGuard() {
    if (previous_ >= 0) cudaSetDevice(previous_);
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  int previous_ = -1;
};

}  // namespace archload
