// Memory and timing on the CPU or a GPU. An application would have its own.
#pragma once

#include <archload/archload.hpp>
#include <chrono>
#include <cstring>
#include <memory>
#include <vector>

#ifdef DEMO_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace demo {

#ifdef DEMO_WITH_CUDA
constexpr bool kCanUseGpu = true;

inline void check(cudaError_t error) {
  if (error != cudaSuccess)
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(error));
}
#else
constexpr bool kCanUseGpu = false;
#endif

class DeviceMemory {
 public:
  DeviceMemory(archload::Device device, size_t bytes) : on_gpu_(device != archload::cpu()) {
#ifdef DEMO_WITH_CUDA
    if (on_gpu_) {
      void* memory = nullptr;
      check(cudaMalloc(&memory, bytes));
      memory_.reset(static_cast<char*>(memory), cudaFree);
      return;
    }
#endif
    memory_.reset(new char[bytes], std::default_delete<char[]>());
  }

  char* data() const { return memory_.get(); }

  // To or from this memory.
  void copy(void* to, const void* from, size_t bytes) const {
#ifdef DEMO_WITH_CUDA
    if (on_gpu_) return check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
#endif
    std::memcpy(to, from, bytes);
  }

 private:
  [[maybe_unused]] bool on_gpu_;
  std::shared_ptr<char> memory_;
};

template <class Work>
double seconds_each([[maybe_unused]] archload::Device device, int repeats, Work work) {
  const auto now = [&] {
#ifdef DEMO_WITH_CUDA
    if (device != archload::cpu()) check(cudaDeviceSynchronize());
#endif
    return std::chrono::steady_clock::now();
  };
  work();
  const auto start = now();
  for (int repeat = 0; repeat < repeats; ++repeat) work();
  return std::chrono::duration<double>(now() - start).count() / repeats;
}

}  // namespace demo
