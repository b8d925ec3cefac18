// The arithmetic that the families' CPU code shares. The scalar functions have no calls and no
// branches, so that loops over them are vectorised; those of libm are not.
#pragma once

#include "cpu/rows.hpp"

namespace common_ops::cpu {

// Within an ulp, over the whole range of fp32.
inline float exponential(float x) {
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  x = x < -104 ? -104 : x;
  x = x > 89 ? 89 : x;
  const float shifted = x * 1.44269504F + kRounder;
  const float whole = shifted - kRounder;
  const float rest = (x - whole * 0.693359375F) + whole * 2.12194440e-4F;  // ln 2 in two parts
  float series = 1 / 5040.0F;
  for (const float term : {1 / 720.0F, 1 / 120.0F, 1 / 24.0F, 1 / 6.0F, 0.5F}) {
    series = series * rest + term;
  }
  // 2^whole may be out of range where the result is not, so it comes in two factors.
  const auto power = static_cast<int32_t>(bits_of(shifted) - bits_of(kRounder));
  const auto two_to = [](int32_t n) { return float_from(static_cast<uint32_t>(n + 127) << 23); };
  return (1 + (rest + rest * rest * series)) * two_to(power / 2) * two_to(power - power / 2);
}

inline float times_sigmoid(float x, float logit) { return x / (1 + exponential(-logit)); }

inline float normal_cdf(float x) {
  // The tail beyond t is exp(-t^2 / 2) times a smooth function of 1 / (1 + t / 4), which this
  // polynomial fits to 1e-8 of its value.
  const float t = std::fabs(x);
  const float u = 1 / (1 + 0.25F * t);
  float series = 0;
  for (const float term :
       {-0.0111960929F, 0.0136422025F, 0.0343307565F, -0.0282485673F, -0.0928249778F,
        0.00323894863F, 0.262918643F, 0.500665433F, 0.550619885F, 0.420168583F, 0.233653031F})
    series = series * (u - 0.625F) + term;
  const float tail = series * u * exponential(-0.5F * t * t);
  return x < 0 ? tail : 1 - tail;
}

double sum_of(const Values& values);

// Ignores NaN.
float largest_magnitude(const float* values, size_t count);

// x * weight * rsqrt(mean(x^2) + eps)
void normalize(Values& values, const Values& weight, float eps);

}  // namespace common_ops::cpu
