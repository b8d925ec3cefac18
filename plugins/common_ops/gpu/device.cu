// What the kernels need to know of a GPU.
#include <type_traits>

#include "gpu/cluster.cuh"

#if __has_include("blackwell.hpp")
#include "blackwell.hpp"
#define COMMON_OPS_HAS_BLACKWELL_SPEC
#endif

namespace common_ops::gpu {
namespace {

__global__ void probe_kernel() {}

// Asking the driver loads kernels, so it is asked only if it has images of both kinds to pick from.
bool picks_hopper_image(int device_major) {
  constexpr int kCompiled[] = {__CUDA_ARCH_LIST__};  // in ascending order
  if (device_major < 9 || kCompiled[std::extent_v<decltype(kCompiled)> - 1] < 900) return false;
  if (kCompiled[0] >= 900) return true;
  cudaFuncAttributes image{};
  cudaFuncGetAttributes(&image, probe_kernel);
  return image.ptxVersion >= 90;
}

Tuning spec_of(const Properties& gpu) {
#ifdef COMMON_OPS_HAS_BLACKWELL_SPEC
  if (gpu.major >= 10) return blackwell_spec(gpu);
#endif
  return gpu.major == 9 ? hopper_spec(gpu) : portable_spec(gpu);
}

}  // namespace

const char* describe(Device& device) {
  int& index = device.index;
  Properties gpu;
  cudaGetDevice(&index);
  cudaDeviceGetAttribute(&gpu.major, cudaDevAttrComputeCapabilityMajor, index);
  cudaDeviceGetAttribute(&gpu.multiprocessors, cudaDevAttrMultiProcessorCount, index);
  cudaDeviceGetAttribute(&gpu.resident_threads, cudaDevAttrMaxThreadsPerMultiProcessor, index);
  cudaDeviceGetAttribute(&gpu.cache_bytes, cudaDevAttrL2CacheSize, index);
  cudaDeviceGetAttribute(&device.shared_bytes_per_block, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                         index);
  if (const cudaError_t error = cudaGetLastError()) return cudaGetErrorString(error);
  device.has_hopper_features = picks_hopper_image(gpu.major);
  device.tuning = device.has_hopper_features ? spec_of(gpu) : portable_spec(gpu);
  if (!COMMON_OPS_CUDA_HAS_MAIL) device.tuning.largest_cluster = 1;
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

}  // namespace common_ops::gpu
