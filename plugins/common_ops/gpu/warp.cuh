// Reductions within a warp, which give every lane the same bits. All lanes must take part.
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

__device__ inline uint32_t warp_min(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(kWholeWarp, value);
#else
  return ~warp_max(~value);
#endif
}

__device__ inline uint32_t warp_sum(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(kWholeWarp, value);
#else
#pragma unroll
  for (int step = kWarpSize / 2; step > 0; step /= 2) {
    value += __shfl_xor_sync(kWholeWarp, value, step);
  }
  return value;
#endif
}

__device__ inline uint64_t warp_sum(uint64_t value) {
  constexpr int kLimbBits = 24;
  uint64_t sum = 0;
#pragma unroll
  for (int shift = 0; shift < 64; shift += kLimbBits) {
    sum += uint64_t{warp_sum(static_cast<uint32_t>(value >> shift) & ((1U << kLimbBits) - 1))}
           << shift;
  }
  return sum;
}

// Combines the values within each run of `lanes` lanes, a power of two, nearest lanes first.
template <class Combine>
__device__ float reduce_lanes(float value, int lanes, Combine combine) {
#pragma unroll
  for (int step = 1; step < kWarpSize; step *= 2) {
    if (step >= lanes) break;
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, step));
  }
  return value;
}

__device__ inline float lanes_sum(float value, int lanes) {
  return reduce_lanes(value, lanes, [](float a, float b) { return __fadd_rn(a, b); });
}

// Magnitudes are ordered as their bits are, with NaN as the largest.
__device__ inline float lanes_largest_magnitude(float magnitude, int lanes) {
  return reduce_lanes(magnitude, lanes,
                      [](float a, float b) { return float_from(max(bits_of(a), bits_of(b))); });
}

// A rank key and its place. Among equal keys the lower place is the better.
struct Choice {
  uint32_t key;
  uint32_t place;
};

__device__ inline Choice warp_best(Choice choice) {
  const uint32_t key = warp_max(choice.key);
  return {key, warp_min(choice.key == key ? choice.place : ~0U)};
}

}  // namespace common_ops::gpu
