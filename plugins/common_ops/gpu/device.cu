// What the kernels need to know of a GPU.
#include <type_traits>

#include "gpu/cluster.cuh"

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

}  // namespace

const char* describe(Device& device) {
  int& index = device.index;
  int major = 0;
  cudaGetDevice(&index);
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index);
  cudaDeviceGetAttribute(&device.multiprocessors, cudaDevAttrMultiProcessorCount, index);
  cudaDeviceGetAttribute(&device.shared_bytes_per_block, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                         index);
  device.has_hopper_features = picks_hopper_image(major);
  device.has_clusters = device.has_hopper_features && COMMON_OPS_CUDA_HAS_MAIL;
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

}  // namespace common_ops::gpu
