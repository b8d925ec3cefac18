// Number formats and addressing, in portable code that both the CPU and the GPU run.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "base/rows.hpp"

#ifdef __CUDACC__
#define COMMON_OPS_INLINE __host__ __device__ __forceinline__
#else
#define COMMON_OPS_INLINE inline
#endif

namespace common_ops {

constexpr float kFloat8Max = 448.0F;
constexpr float kFloatMax = 0x1.fffffep127F;
constexpr uint32_t kSignBit = 0x80000000U;
constexpr uint32_t kInfinityBits = 0x7f800000U;

COMMON_OPS_INLINE uint32_t bits_of(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

COMMON_OPS_INLINE float float_from(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

COMMON_OPS_INLINE bool is_nan(float value) { return (bits_of(value) & ~kSignBit) > kInfinityBits; }

// Rounds away the low kDropped bits, to nearest with ties to even.
template <int kDropped>
COMMON_OPS_INLINE uint32_t round_off(uint32_t bits) {
  return (bits + (1U << (kDropped - 1)) - 1 + ((bits >> kDropped) & 1)) >> kDropped;
}

COMMON_OPS_INLINE uint16_t to_bfloat16(float value) {
  return is_nan(value) ? 0x7fff : static_cast<uint16_t>(round_off<16>(bits_of(value)));
}

// e4m3, clamped to its range.
COMMON_OPS_INLINE uint8_t to_float8(float value) {
  constexpr float kLeastNormal = 0x1p-6F;
  // Floats next to this one lie a subnormal step apart, so adding it does the rounding.
  constexpr float kAnchor = 0x1p14F;
  const float magnitude = fminf(fabsf(value), kFloat8Max);
  const uint32_t code = magnitude < kLeastNormal
                            ? bits_of(magnitude + kAnchor) - bits_of(kAnchor)
                            : round_off<20>(bits_of(magnitude)) - ((127 - 7) << 3);
  return is_nan(value) ? 0x7f : static_cast<uint8_t>((bits_of(value) >> 31 << 7) | code);
}

// Orders floats as unsigned integers, with NaN above everything. No float has the key 0.
COMMON_OPS_INLINE uint32_t rank_key(float value) {
  const uint32_t bits = bits_of(value) == kSignBit ? 0 : bits_of(value);
  const uint32_t key = (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
  return is_nan(value) ? ~0U : key;
}

COMMON_OPS_INLINE float value_of_key(uint32_t key) {
  return float_from((key & kSignBit) != 0 ? key & ~kSignBit : ~key);
}

COMMON_OPS_INLINE int size_of(Dtype dtype) {
  if (dtype == Dtype::kFloat8 || dtype == Dtype::kInt8) return 1;
  if (dtype == Dtype::kInt64) return 8;
  return dtype == Dtype::kFloat16 || dtype == Dtype::kBfloat16 ? 2 : 4;
}

COMMON_OPS_INLINE int64_t load_integer(const void* data, Dtype dtype, int64_t index) {
  return dtype == Dtype::kInt32 ? static_cast<const int32_t*>(data)[index]
                                : static_cast<const int64_t*>(data)[index];
}

COMMON_OPS_INLINE int64_t integer_of(const PerRow& numbers, int64_t row) {
  if (numbers.data == nullptr) return numbers.integer;
  return load_integer(numbers.data, numbers.dtype, row * numbers.stride);
}

COMMON_OPS_INLINE bool is_within(int64_t index, int64_t count) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(count);
}

COMMON_OPS_INLINE uint32_t minus_infinity_bits(Dtype dtype) {
  if (dtype == Dtype::kFloat32) return kSignBit | kInfinityBits;
  return dtype == Dtype::kFloat16 ? 0xfc00 : 0xff80;
}

template <class Index>
struct IndexPair {
  Index outer;
  Index inner;
};
using RowIndex = IndexPair<int64_t>;

COMMON_OPS_INLINE RowIndex index_of(const RowShape& shape, int64_t row) {
  return {row / shape.inner_count, row % shape.inner_count};
}

template <class Index = int64_t>
COMMON_OPS_INLINE int64_t offset_of(const Rows& rows, IndexPair<Index> index) {
  return index.outer * rows.outer_stride + index.inner * rows.inner_stride;
}

template <class T, class Index = int64_t>
COMMON_OPS_INLINE T* row_start(const Rows& rows, IndexPair<Index> index) {
  return static_cast<T*>(rows.data) + offset_of(rows, index);
}

}  // namespace common_ops
