// The norm of each head, its rotation and its store, in any combination. Both kernels add a head's
// squares in one order, run by run and then across lanes, so that they give the same bits.
#pragma once

#include "attention/rotation.cuh"
#include "gpu/warp.cuh"

namespace common_ops::gpu::heads {

constexpr int kRun = 4;  // neighbouring elements that a lane has in each half of a head

__device__ inline float norm_factor(float squares, float inverse_width, float eps) {
  return variant::rsqrt(fmaf(squares, inverse_width, eps));
}
__device__ inline float normed(float value, float weight, float factor) {
  return __fmul_rn(__fmul_rn(value, weight), factor);
}
// The first of a pair takes the negated sine.
__device__ inline float turned(float value, float partner, float cos, float sin) {
  return fmaf(value, cos, __fmul_rn(partner, sin));
}

// Returns false, having done nothing, unless the heads are the usual ones of one projection.
bool try_run_projection(const HeadsProblem& problem, bool rounds_products, const Launch& launch);

// Serves any layout.
void run_in_warps(const HeadsProblem& problem, const Launch& launch);

}  // namespace common_ops::gpu::heads
