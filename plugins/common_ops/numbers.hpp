// Number formats and addressing, in portable code that both the CPU and the GPU run.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "problems.hpp"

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

// One side of a merge holds no keys when its log-sum-exp is infinite.
COMMON_OPS_INLINE bool is_empty_side(float s) { return (bits_of(s) & ~kSignBit) == kInfinityBits; }

// The tanh form of GELU is x * sigmoid(gelu_tanh_logit(x)), which unlike 1 + tanh does not cancel.
COMMON_OPS_INLINE float gelu_tanh_logit(float x) {
  constexpr float kLinear = 1.5957691216057308F;  // 2 sqrt(2 / pi)
  return x * (kLinear + kLinear * 0.044715F * x * x);
}

COMMON_OPS_INLINE int size_of(Dtype dtype) {
  if (dtype == Dtype::kFloat8) return 1;
  if (dtype == Dtype::kInt64) return 8;
  return dtype == Dtype::kFloat16 || dtype == Dtype::kBfloat16 ? 2 : 4;
}

template <class Index>
struct IndexPair {
  Index outer;
  Index inner;
};
using RowIndex = IndexPair<int64_t>;

template <class Index = int64_t>
COMMON_OPS_INLINE int64_t offset_of(const Rows& rows, IndexPair<Index> index) {
  return index.outer * rows.outer_stride + index.inner * rows.inner_stride;
}

template <class T, class Index = int64_t>
COMMON_OPS_INLINE T* row_start(const Rows& rows, IndexPair<Index> index) {
  return static_cast<T*>(rows.data) + offset_of(rows, index);
}

}  // namespace common_ops
