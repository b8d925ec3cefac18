// Two ways to quantise a group: in the lanes that hold it, or in a warp that fetches it.
#pragma once

#include "gpu/pack.cuh"
#include "gpu/warp.cuh"
#include "quantization/problems.hpp"

namespace common_ops::gpu {

template <class T, int kCount>
__device__ void round_all(float (&values)[kCount]) {
  const auto rounded = Pack<T, kCount>::rounded(values);
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = rounded[i];
}

template <int kCount>
__device__ Pack<Float8, kCount> codes_of(const float (&values)[kCount], float factor, bool int8) {
  float scaled[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) scaled[i] = values[i] * factor;
  if (!int8) return Pack<Float8, kCount>::rounded(scaled);
  Pack<Float8, kCount> codes;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    codes.words.at[i / 4] |= (__float2int_rn(scaled[i]) & 0xff) << (8 * (i % 4));
  }
  return codes;
}

// Whether a group is a power of two of lanes with `each` values, whose codes are aligned.
inline bool fits_lanes(const GroupCoding& coding, int each) {
  return is_power_of_two(coding.group_size) && coding.group_size <= each * kWarpSize &&
         rows_aligned(coding.codes, 1, each);
}

// The usual coding as a kernel's narrow argument: e4m3 in groups of 128, with fp32 scales.
struct UsualCoding {
  void* scales;
  int32_t row_stride;
  int32_t scale_stride;

  explicit UsualCoding(const GroupCoding& coding)
      : scales(coding.scales.data),
        row_stride(coding.scales.outer_stride),
        scale_stride(coding.scale_stride) {}

  static bool serves(const GroupCoding& coding) {
    return coding.group_size == 128 && !coding.int8 && !coding.power_of_two &&
           has_narrow_stride(coding.scales) && fits_narrow_index(abs(coding.scale_stride));
  }

  __device__ operator GroupCoding() const {
    return {{}, {scales, row_stride}, scale_stride, 0, 128};
  }
};

template <int kCount>
__device__ void quantize_in_lanes(const GroupCoding& coding, const float (&values)[kCount],
                                  bool exists, Float8* codes, unsigned column, uint8_t* scale_at,
                                  unsigned group) {
  float halves[2] = {};
#pragma unroll
  for (int i = 0; i < kCount; ++i) halves[i % 2] = fmaxf(halves[i % 2], fabsf(values[i]));
  float largest = fmaxf(halves[0], halves[1]);
  if (coding.int8) {
#pragma unroll
    for (const float value : values) largest = isnan(value) ? NAN : largest;
  }
  const GroupScale scale = scale_of_group(
      coding, lanes_largest_magnitude(largest, coding.group_size / unsigned{kCount}));
  if (!exists) return;
  codes_of(values, scale.factor, coding.int8).store(codes);
  if ((column & (coding.group_size - 1)) == 0) store_scale(coding, scale_at, group, scale.scale);
}

// For any size and alignment. `value_at` is called once for each of the group's columns.
template <class ValueAt>
__device__ void quantize_in_warp(const GroupCoding& coding, RowIndex row, int64_t group,
                                 ValueAt value_at) {
  constexpr int kEach = kLargestGroup / kWarpSize;
  const int lane = threadIdx.x % kWarpSize;
  const int64_t first = group * coding.group_size + lane;
  float values[kEach];
  float largest = 0;
#pragma unroll 1
  for (int i = 0; lane + i * kWarpSize < coding.group_size; ++i) {
    values[i] = value_at(first + i * kWarpSize);
    const bool shows_nan = coding.int8 && (isnan(values[i]) || isnan(largest));
    largest = shows_nan ? NAN : fmaxf(largest, fabsf(values[i]));
  }
  const GroupScale scale = scale_of_group(coding, lanes_largest_magnitude(largest, kWarpSize));
  Float8* codes = row_start<Float8>(coding.codes, row) + first;
#pragma unroll 1
  for (int i = 0; lane + i * kWarpSize < coding.group_size; ++i) {
    codes_of<1>({values[i]}, scale.factor, coding.int8).store(codes + i * kWarpSize);
  }
  if (lane == 0) store_scale(coding, scale_address(coding, row, group), group, scale.scale);
}

}  // namespace common_ops::gpu
