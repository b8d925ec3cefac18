// Reductions over a whole warp, which give every lane the same bits.
#pragma once

#include "gpu/launch.cuh"

namespace common_ops::gpu {

__device__ inline float warp_sum(float value) {
#pragma unroll
  for (int step = kWarpSize / 2; step > 0; step /= 2) {
    value += __shfl_xor_sync(kWholeWarp, value, step);
  }
  return value;
}

__device__ inline uint32_t warp_max(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kWholeWarp, value);
#else
#pragma unroll
  for (int step = kWarpSize / 2; step > 0; step /= 2) {
    value = max(value, __shfl_xor_sync(kWholeWarp, value, step));
  }
  return value;
#endif
}

__device__ inline uint32_t warp_min(uint32_t value) { return ~warp_max(~value); }

}  // namespace common_ops::gpu
