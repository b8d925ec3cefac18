// The narrow floating-point formats, for CPU code. Kernels use CUDA's own types on the same bits.
#pragma once

#include <archload/types.hpp>
#include <type_traits>

namespace archload {

// Converts from double with one rounding, to nearest and ties to even. A format without infinity
// turns what overflows into NaN, as PyTorch does. Loops that convert floats can be vectorised.
template <class Bits, int kExponentBits, int kMantissaBits, bool kHasInfinity = true>
struct NarrowFloat {
  Bits bits;

  NarrowFloat() = default;
  explicit NarrowFloat(double value) : NarrowFloat(rounded_to_odd(value)) {}

  // A template, so that integers still have one constructor to choose.
  template <class Float, std::enable_if_t<std::is_same_v<Float, float>, int> = 0>
  explicit NarrowFloat(Float value)
      : bits(static_cast<Bits>(encode(bits_of(value) & ~kFloatSign) |
                               (bits_of(value) >> 31) * kSign)) {}

  explicit operator float() const { return float_from(decode(bits & kNan) | (bits / kSign) << 31); }
  explicit operator double() const { return static_cast<float>(*this); }

 private:
  static constexpr uint32_t kFloatSign = 0x80000000;
  static constexpr uint32_t kFloatInfinity = 0x7f800000;
  static constexpr uint32_t kFloatNan = 0x7fc00000;
  static constexpr uint32_t kSign = 1U << (kExponentBits + kMantissaBits);
  static constexpr uint32_t kNan = kSign - 1;
  static constexpr uint32_t kOne = 1U << kMantissaBits;
  static constexpr uint32_t kOverflow = kHasInfinity ? kSign - kOne : kNan;
  static constexpr int kDropped = 23 - kMantissaBits;
  // As bits of a float: the gap between the exponents' biases, and the least normal number.
  static constexpr uint32_t kRebias = (128U - (1U << (kExponentBits - 1))) << 23;
  static constexpr uint32_t kLeastNormal = kRebias + (1U << 23);
  // Floats from this one up lie one subnormal step of this format apart.
  static constexpr uint32_t kAnchor = kLeastNormal + (kDropped << 23);

  static uint32_t bits_of(float value) {
    uint32_t word = 0;
    ARCHLOAD_LIBC_(memcpy)(&word, &value, sizeof word);
    return word;
  }

  static float float_from(uint32_t word) {
    float value = 0;
    ARCHLOAD_LIBC_(memcpy)(&value, &word, sizeof value);
    return value;
  }

  // Without a branch, which would keep the compiler from vectorising.
  static uint32_t choose(bool condition, uint32_t yes, uint32_t no) {
    const uint32_t mask = 0U - static_cast<uint32_t>(condition);
    return (yes & mask) | (no & ~mask);
  }

  // An inexact result gets its last bit set, so that rounding it again is like rounding once.
  static float rounded_to_odd(double value) {
    const auto nearest = static_cast<float>(value);
    if (nearest == value || ARCHLOAD_LIBC_(isnan)(value)) return nearest;
    const bool went_outwards = ARCHLOAD_LIBC_(fabs)(nearest) > ARCHLOAD_LIBC_(fabs)(value);
    return float_from((bits_of(nearest) - (went_outwards ? 1 : 0)) | 1);
  }

  static uint32_t encode(uint32_t magnitude) {
    // A mantissa that rounds up to the next power of two carries into the exponent by itself.
    const uint32_t half = (1U << (kDropped - 1)) - 1 + ((magnitude >> kDropped) & 1);
    uint32_t code = (magnitude - kRebias + half) >> kDropped;
    if constexpr (kRebias != 0) {
      const uint32_t steps = bits_of(float_from(magnitude) + float_from(kAnchor)) - kAnchor;
      code = choose(magnitude < kLeastNormal, steps, code < kOverflow ? code : kOverflow);
    }
    return choose(magnitude > kFloatInfinity, kNan, code);
  }

  static uint32_t decode(uint32_t code) {
    if constexpr (kRebias == 0) return code << kDropped;
    const uint32_t subnormal = bits_of(float_from(kAnchor + code) - float_from(kAnchor));
    const uint32_t finite = choose(code < kOne, subnormal, (code << kDropped) + kRebias);
    const uint32_t special = choose(kHasInfinity && code == kOverflow, kFloatInfinity, kFloatNan);
    return choose(code < kOverflow, finite, special);
  }
};

// Each has the bits of CUDA's and PyTorch's type of that name.
using Float16 = NarrowFloat<uint16_t, 5, 10>;
using BFloat16 = NarrowFloat<uint16_t, 8, 7>;
using Float8E4M3 = NarrowFloat<uint8_t, 4, 3, false>;
using Float8E5M2 = NarrowFloat<uint8_t, 5, 2>;

ARCHLOAD_DTYPE_OF(Float16, kFloat16);
ARCHLOAD_DTYPE_OF(BFloat16, kBFloat16);
ARCHLOAD_DTYPE_OF(Float8E4M3, kFloat8E4M3);
ARCHLOAD_DTYPE_OF(Float8E5M2, kFloat8E5M2);

}  // namespace archload
