// Precise math: CUDA's library functions, IEEE division and square root, and subnormal numbers.
#pragma once

namespace common_ops::variant {

__device__ inline float rsqrt(float x) { return 1 / sqrtf(x); }
__device__ inline float exp(float x) { return expf(x); }
__device__ inline float log1p(float x) { return log1pf(x); }
__device__ inline float divide(float a, float b) { return a / b; }
__device__ inline float times_sigmoid(float x, float logit) { return x / (1 + expf(-logit)); }
__device__ inline float tanh(float x) { return tanhf(x); }
__device__ inline float normal_cdf(float x) { return 0.5F * erfcf(x * -0.70710678118654752F); }

}  // namespace common_ops::variant
