// Fast math: one or two instructions of the special function unit for each function. Subnormal
// numbers flush to zero.
#pragma once

namespace common_ops::variant {

constexpr float kLog2E = 1.4426950408889634F;

__device__ inline float exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float rsqrt(float x) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float exp(float x) { return exp2(x * kLog2E); }
__device__ inline float log(float x) { return __logf(x); }
__device__ inline float log1p(float x) { return __logf(1 + x); }
__device__ inline float divide(float a, float b) { return a * reciprocal(b); }
__device__ inline float times_sigmoid(float x, float logit) {
  return variant::divide(x, 1 + variant::exp(-logit));
}

// The hardware's tanh is good to 11 bits, too few for a logit that a cap of 30 then multiplies.
__device__ inline float tanh(float x) {
  const float square = x * x;
  const float series = x + x * square * (-1 / 3.0F + square * (2 / 15.0F - square * (17 / 315.0F)));
  return square < 0.04F ? series : 1 - variant::divide(2, 1 + variant::exp(2 * x));
}

// The tail beyond |x| is 2^polynomial, from a minimax fit on [0, 6] that keeps falling afterwards.
// The error is 3e-7, and in the tail 3e-5 of the value.
__device__ inline float normal_cdf(float x) {
  const float t = fabsf(x);
  float power = -3.12302262e-07F;
  power = fmaf(power, t, 5.18559136e-06F);
  power = fmaf(power, t, -1.54858299e-06F);
  power = fmaf(power, t, -0.000640767859F);
  power = fmaf(power, t, 0.00779145816F);
  power = fmaf(power, t, -0.0530321151F);
  power = fmaf(power, t, -0.459031612F);
  power = fmaf(power, t, -1.15112364F);
  const float tail = exp2(fmaf(power, t, -1));
  return x < 0 ? tail : 1 - tail;
}

}  // namespace common_ops::variant
