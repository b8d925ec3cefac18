// The CUDA driver's functions, for a plugin that has neither the runtime nor the toolkit's headers.
#pragma once

#include <dlfcn.h>

#include <archload/plugin_args.hpp>

namespace archload::detail {

// CUlaunchAttribute and CUlaunchConfig.
struct LaunchAttribute {
  int id;
  alignas(8) unsigned values[16];
};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void* stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

// Each function returns 0 on success.
class ARCHLOAD_HIDDEN_ Driver {
  // The host has opened the real driver by now, so its name cannot lead to a stub.
  void* library_ = dlopen("libcuda.so.1", RTLD_NOW);

  template <class... Params>
  using Function = int (*)(Params...);

  struct Symbol {
    void* address;

    template <class... Params>
    operator Function<Params...>() const {
      return reinterpret_cast<Function<Params...>>(address);
    }
  };

  Symbol find(const char* name) const {
    void* address = library_ != nullptr ? dlsym(library_, name) : nullptr;
    if (address != nullptr) return {address};
    fail(ARCHLOAD_OP_FAILED, "found no %s. It takes an NVIDIA driver for CUDA 12 or later", name);
  }

 public:
  Function<int*> get_version = find("cuDriverGetVersion");
  Function<int, const char**> get_error_name = find("cuGetErrorName");
  Function<int*, int> get_device = find("cuDeviceGet");
  Function<int*, int, int> get_device_attribute = find("cuDeviceGetAttribute");
  Function<void**, int> retain_primary_context = find("cuDevicePrimaryCtxRetain");
  Function<void**> get_context = find("cuCtxGetCurrent");
  Function<int*> get_context_device = find("cuCtxGetDevice");
  Function<void*> push_context = find("cuCtxPushCurrent_v2");
  Function<void**> pop_context = find("cuCtxPopCurrent_v2");
  Function<void**, const void*, void*, void*, unsigned, void*, void*, unsigned> load_library =
      find("cuLibraryLoadData");
  Function<void**, void*, const char*> get_kernel = find("cuLibraryGetKernel");
  Function<int*, int, void*, int> get_kernel_attribute = find("cuKernelGetAttribute");
  Function<int, int, void*, int> set_kernel_attribute = find("cuKernelSetAttribute");
  Function<void*, int, int> set_cache_config = find("cuKernelSetCacheConfig");
  Function<const LaunchConfig*, void*, void**, void**> launch = find("cuLaunchKernelEx");
  Function<uint64_t, unsigned char, size_t, void*> fill_bytes = find("cuMemsetD8Async");
  Function<void*, int, unsigned, uint64_t, const uint64_t*, const uint64_t*, const unsigned*,
           const unsigned*, int, int, int, int>
      encode_tensor_map = find("cuTensorMapEncodeTiled");
  // Null before CUDA 12.4.
  Function<void*, size_t, size_t*, size_t*> get_parameter =
      Symbol{dlsym(library_, "cuKernelGetParamInfo")};

  static const Driver& get() {
    static const Driver driver;
    return driver;
  }

  // The two texts complete "CUDA failed while ...".
  void check(int error, const char* doing, const char* what = "") const {
    constexpr int kOutOfMemory = 2;
    if (error == 0) return;
    const char* name = nullptr;
    get_error_name(error, &name);
    fail(error == kOutOfMemory ? ARCHLOAD_OUT_OF_MEMORY : ARCHLOAD_OP_FAILED,
         "CUDA failed while %s%s: %s (%d)", doing, what, name != nullptr ? name : "", error);
  }

  int device(int index) const {
    int handle = 0;
    check(get_device(&handle, index), "finding the device");
    return handle;
  }

  int device_attribute(int attribute, int index) const {
    int value = 0;
    check(get_device_attribute(&value, attribute, device(index)), "asking about the device");
    return value;
  }
};

// Makes the call's GPU current for a scope, unless a context of that GPU is.
class ARCHLOAD_HIDDEN_ ContextGuard {
 public:
  explicit ContextGuard(const Context& call) : driver(driver_for(call)) {
    void* context = nullptr;
    int current = 0;
    if (driver.get_context(&context) == 0 && context != nullptr &&
        driver.get_context_device(&current) == 0 && current == call.device().index) {
      return;
    }
    // Never released, since the op's work outlives the call.
    static thread_local int retained_index = -1;
    static thread_local void* retained = nullptr;
    if (retained_index != call.device().index) {
      driver.check(driver.retain_primary_context(&context, driver.device(call.device().index)),
                   "switching device");
      retained = context;
      retained_index = call.device().index;
    }
    driver.check(driver.push_context(retained), "switching device");
    pushed_ = retained;
  }
  ~ContextGuard() {
    if (pushed_ != nullptr) driver.pop_context(&pushed_);
  }
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;

  const Driver& driver;

 private:
  static const Driver& driver_for(const Context& call) {
    if (call.on_gpu()) return Driver::get();
    fail(ARCHLOAD_NO_CPU_CODE, "launches a kernel, and was called for the CPU");
  }

  void* pushed_ = nullptr;
};

}  // namespace archload::detail
