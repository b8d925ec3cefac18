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
__device__ inline float normal_cdf(float x) { return 0.5F * erfcf(x * -0.70710678118654752F); }

// A division would branch for each element. The reciprocal is good to an ulp, and that of a
// quarter of the divisor is never subnormal.
__device__ inline float times_sigmoid(float x, float logit) {
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(fmaf(expf(-logit), 0.25F, 0.25F)));
  return x * (reciprocal * 0.25F);
}

}  // namespace common_ops::variant

#endif
