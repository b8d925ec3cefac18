#include "verify/device_memory.hpp"

#include <cstring>
#include <new>

#include "base/error.hpp"
#include "cuda/driver.hpp"

namespace archload::host {
namespace {

// As CUDA's allocations are, so that an op can count on the same on the CPU.
constexpr size_t kAlignment = 256;

template <class... Args>
void require(const char* function, Args... args) {
  const int error = call_driver(function, args...);
  if (error == 0) return;
  const char* words = nullptr;
  call_driver("cuGetErrorString", error, &words);
  fail(ARCHLOAD_OP_FAILED, "{} failed: {} ({})", function, words != nullptr ? words : "CUDA error",
       error);
}

void free_on_gpu(void* block) { call_driver("cuMemFree_v2", block); }

void free_on_cpu(void* block) { operator delete(block, std::align_val_t{kAlignment}); }

}  // namespace

DeviceMemory::DeviceMemory(archload_device device) : on_gpu_(device.type == ARCHLOAD_DEVICE_CUDA) {
  if (!on_gpu_) return;
  int handle = 0;
  void* context = nullptr;
  require("cuDeviceGet", &handle, device.index);
  require("cuDevicePrimaryCtxRetain", &context, handle);
  require("cuCtxSetCurrent", context);
}

void* DeviceMemory::allocate(size_t bytes) {
  bytes = (bytes / kAlignment + 1) * kAlignment;
  void* block = on_gpu_ ? nullptr : operator new(bytes, std::align_val_t{kAlignment}, std::nothrow);
  if (on_gpu_) require("cuMemAlloc_v2", &block, bytes);
  if (block == nullptr) fail(ARCHLOAD_OUT_OF_MEMORY, "cannot allocate {} bytes", bytes);
  return blocks_.emplace_back(block, on_gpu_ ? free_on_gpu : free_on_cpu).get();
}

void* DeviceMemory::upload(const std::vector<unsigned char>& bytes) {
  void* block = allocate(bytes.size());
  if (bytes.empty()) return block;
  if (on_gpu_) {
    require("cuMemcpyHtoD_v2", block, bytes.data(), bytes.size());
  } else {
    std::memcpy(block, bytes.data(), bytes.size());
  }
  return block;
}

void DeviceMemory::download(const void* from, std::vector<unsigned char>& bytes) const {
  if (bytes.empty()) return;
  if (on_gpu_) {
    require("cuMemcpyDtoH_v2", bytes.data(), from, bytes.size());
  } else {
    std::memcpy(bytes.data(), from, bytes.size());
  }
}

void DeviceMemory::synchronise() const {
  if (on_gpu_) require("cuCtxSynchronize");
}

}  // namespace archload::host
