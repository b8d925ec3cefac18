// The narrow floating-point formats, for CPU code. Kernels use CUDA's own types on the same bits.
#pragma once

#include <archload/types.hpp>

namespace archload {

// Converts from double with one rounding, to nearest and ties to even. A format without infinity
// turns what overflows into NaN, as PyTorch does.
template <class Bits, int kExponentBits, int kMantissaBits, bool kHasInfinity = true>
struct NarrowFloat {
  Bits bits;

  NarrowFloat() = default;
  explicit NarrowFloat(double value)
      : bits(static_cast<Bits>(encode(__builtin_fabs(value)) |
                               (__builtin_signbit(value) ? kSign : 0))) {}

  explicit operator float() const {
    const float magnitude = decode(bits & kNan);
    return (bits & kSign) != 0 ? -magnitude : magnitude;
  }
  explicit operator double() const { return static_cast<float>(*this); }

 private:
  static constexpr unsigned kSign = 1U << (kExponentBits + kMantissaBits);
  static constexpr unsigned kNan = kSign - 1;
  static constexpr unsigned kOne = 1U << kMantissaBits;
  static constexpr unsigned kOverflow = kHasInfinity ? kSign - kOne : kNan;
  static constexpr int kLeastExponent = 2 - (1 << (kExponentBits - 1));

  static unsigned encode(double magnitude) {
    if (__builtin_isnan(magnitude)) return kNan;
    if (__builtin_isinf(magnitude)) return kOverflow;
    if (magnitude == 0) return 0;
    int exponent = __builtin_ilogb(magnitude);
    if (exponent < kLeastExponent) exponent = kLeastExponent;
    // A mantissa that rounds up to the next power of two carries into the exponent by itself.
    const double steps = __builtin_rint(__builtin_ldexp(magnitude, kMantissaBits - exponent));
    const unsigned code =
        static_cast<unsigned>(exponent - kLeastExponent) * kOne + static_cast<unsigned>(steps);
    return code < kOverflow ? code : kOverflow;
  }

  static float decode(unsigned code) {
    if (code >= kOverflow) {
      return kHasInfinity && code == kOverflow ? __builtin_inff() : __builtin_nanf("");
    }
    const unsigned binade = code < kOne ? 0 : code / kOne - 1;
    return __builtin_ldexpf(static_cast<float>(code - binade * kOne),
                            static_cast<int>(binade) + kLeastExponent - kMantissaBits);
  }
};

using Float16 = NarrowFloat<uint16_t, 5, 10>;
using BFloat16 = NarrowFloat<uint16_t, 8, 7>;
using Float8E4M3 = NarrowFloat<uint8_t, 4, 3, false>;
using Float8E5M2 = NarrowFloat<uint8_t, 5, 2>;

ARCHLOAD_DTYPE_OF(Float16, kFloat16);
ARCHLOAD_DTYPE_OF(BFloat16, kBFloat16);
ARCHLOAD_DTYPE_OF(Float8E4M3, kFloat8E4M3);
ARCHLOAD_DTYPE_OF(Float8E5M2, kFloat8E5M2);

}  // namespace archload
