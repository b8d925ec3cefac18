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

namespace detail {

// The driver's functions for contexts, which the runtime has no words for. A plugin does not link
// the driver. Each returns 0 on success.
struct ContextFunctions {
  int (*get_current)(void** context);
  int (*set_current)(void* context);
  int (*get_current_device)(int* device);
  int (*get_device)(int* device, int index);
  int (*retain_primary)(void** context, int device);

  ContextFunctions() {
    find("cuCtxGetCurrent", get_current);
    find("cuCtxSetCurrent", set_current);
    find("cuCtxGetDevice", get_current_device);
    find("cuDeviceGet", get_device);
    find("cuDevicePrimaryCtxRetain", retain_primary);
  }

  template <class Function>
  static void find(const char* name, Function*& function) {
    void* address = nullptr;
#if CUDART_VERSION >= 12050
    const cudaError_t error =
        cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault);
#else
    const cudaError_t error = cudaGetDriverEntryPoint(name, &address, cudaEnableDefault);
#endif
    check_cuda(error, "reading the current device");
    if (address == nullptr) fail(ARCHLOAD_OP_FAILED, "the CUDA driver has no %s", name);
    function = reinterpret_cast<Function*>(address);
  }
};

}  // namespace detail

// Makes a GPU current for a scope, unless a context of that GPU is. The thread then gets back the
// very context that it had, or none: cudaSetDevice would make the old GPU's primary one instead.
class DeviceGuard {
 public:
  explicit DeviceGuard(int index) {
    static const detail::ContextFunctions driver;
    check(driver.get_current(&previous_));
    // Without a context, compute-sanitizer would report the question as an error.
    int current = 0;
    if (previous_ != nullptr && driver.get_current_device(&current) == 0 && current == index)
      return;
    check(driver.set_current(primary_context(driver, index)));
    restore_ = driver.set_current;
  }
  ~DeviceGuard() {
    if (restore_ != nullptr) restore_(previous_);
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  // The runtime's codes are the driver's.
  static void check(int error) { check_cuda(static_cast<cudaError_t>(error), "switching device"); }

  // Never released, since the op's work outlives the call. A reset leaves the handle valid.
  static void* primary_context(const detail::ContextFunctions& driver, int index) {
    static thread_local int retained_index = -1;
    static thread_local void* retained = nullptr;
    if (index == retained_index) return retained;
    int device = 0;
    check(driver.get_device(&device, index));
    check(driver.retain_primary(&retained, device));
    retained_index = index;
    return retained;
  }

  void* previous_ = nullptr;
  int (*restore_)(void* context) = nullptr;
};

}  // namespace archload
