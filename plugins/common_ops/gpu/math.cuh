// The variant's math. A fast one has the same functions in the fast_math.cuh of its folder.
#pragma once

#ifdef ARCHLOAD_FAST_MATH
#include "fast_math.cuh"
#else

// CUDA's library functions, IEEE division, and subnormal numbers.
namespace common_ops::variant {

__device__ inline float rsqrt(float x) { return rsqrtf(x); }
__device__ inline float exp(float x) { return expf(x); }
__device__ inline float log(float x) { return logf(x); }
__device__ inline float log1p(float x) { return log1pf(x); }
__device__ inline float divide(float a, float b) { return a / b; }
__device__ inline float tanh(float x) { return tanhf(x); }

// Good to an ulp, without the branch of a division.
__device__ inline float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// As accurate as erfcf, in half the instructions. The tail beyond |x| is exp(-x² / 2) times a
// polynomial in s, from a minimax fit whose relative error is 3e-8 near 0.
__device__ inline float normal_cdf(float x) {
  const float s = reciprocal(fmaf(fabsf(x), 0.375F, 1));
  float factor = -0.017732501F;
  factor = fmaf(factor, s, 0.0650798753F);
  factor = fmaf(factor, s, -0.0430587046F);
  factor = fmaf(factor, s, -0.106846429F);
  factor = fmaf(factor, s, 0.119003102F);
  factor = fmaf(factor, s, 0.047304865F);
  factor = fmaf(factor, s, 0.138219327F);
  factor = fmaf(factor, s, 0.148362488F);
  factor = fmaf(factor, s, 0.149667978F);
  const float tail = factor * s * exp2f(x * x * -0.72134752F);
  return x < 0 ? tail : 1 - tail;
}

// The reciprocal of a quarter of the divisor is never subnormal.
__device__ inline float times_sigmoid(float x, float logit) {
  return x * (reciprocal(fmaf(expf(-logit), 0.25F, 0.25F)) * 0.25F);
}

}  // namespace common_ops::variant

#endif
