// Quantisation by groups of neighbouring values.
#pragma once

#include "base/devices.hpp"
#include "base/numbers.hpp"

namespace common_ops {

constexpr int kLeastGroup = 16;
constexpr int kLargestGroup = 256;

// How groups are coded, and where their codes and scales go.
struct GroupCoding {
  Rows codes;
  Rows scales;
  int64_t scale_stride = 0;  // along a row
  int64_t group_count = 0;   // in a row
  int group_size = 0;
  bool int8 = false;
  bool power_of_two = false;
  bool packed = false;  // four exponent bytes to an int32, in place of fp32 scales
};

struct GroupQuantProblem {
  Dtype dtype{};
  bool gated = false;  // a row of the input is the gate, then the values
  RowShape shape;      // of the codes
  Rows input;
  GroupCoding coding;
};

struct GroupScale {
  float scale;
  float factor;  // turns a value into its code
};

// Correctly rounded in every variant, so that all of them give the same codes. int8 has no code for
// NaN, so there `largest` is NaN if any value is, and the scale shows it.
COMMON_OPS_INLINE GroupScale scale_of_group(const GroupCoding& coding, float largest) {
  if (coding.int8 && is_nan(largest)) return {largest, 0};
  const float reach = fmaxf(largest, 1e-10F);
  const float scale = reach * (coding.int8 ? 1 / 127.0F : 1 / kFloat8Max);
  if (coding.power_of_two) {
    const uint32_t bits = (bits_of(scale) + 0x7fffff) & kInfinityBits;
    return {float_from(bits), bits == kInfinityBits ? 0 : float_from(0x7f000000 - bits)};
  }
  const float limit = coding.int8 ? 127 : kFloat8Max;
#ifdef __CUDA_ARCH__
  return {scale, __fdiv_rn(limit, reach)};
#else
  return {scale, limit / reach};
#endif
}

// The first byte of a group's scale.
template <class Index>
COMMON_OPS_INLINE uint8_t* scale_address(const GroupCoding& coding, IndexPair<Index> row,
                                         int64_t group) {
  float* word = row_start<float>(coding.scales, row) +
                (coding.packed ? group >> 2 : group) * coding.scale_stride;
  return reinterpret_cast<uint8_t*>(word) + (coding.packed ? group & 3 : 0);
}

COMMON_OPS_INLINE void store_scale(const GroupCoding& coding, uint8_t* address, int64_t group,
                                   float scale) {
  if (!coding.packed) {
    *reinterpret_cast<float*>(address) = scale;
    return;
  }
  *address = static_cast<uint8_t>(bits_of(scale) >> 23);
  if (group + 1 < coding.group_count) return;
  for (int spare = 1; spare < 4; ++spare) {
    if ((group & 3) + spare < 4) address[spare] = 0;
  }
}

namespace cpu {
void run(const GroupQuantProblem& problem, ThisThread);
}  // namespace cpu

namespace gpu {
void run(const GroupQuantProblem& problem, const Launch& launch);
}  // namespace gpu

}  // namespace common_ops
