// What the kernels that round each product share.
#pragma once

#include "attention/bounds.cuh"
#include "gpu/launch.cuh"
#include "gpu/pack.cuh"

namespace common_ops::gpu {

// These return false, having done nothing, where the portable kernel is the better one.
bool try_run_in_teams(const RotaryProblem& problem, const Launch& launch);
bool try_run_in_bulk(const RotaryProblem& problem, const Launch& launch);

template <class Index>
__device__ const char* position_address(const Rotation& rotation, IndexPair<Index> token) {
  const int bytes = rotation.positions_dtype == Dtype::kInt64 ? 8 : 4;
  return static_cast<const char*>(rotation.positions.data) +
         offset_of(rotation.positions, token) * bytes;
}

// Each product is rounded to T before the sum.
template <class T>
__device__ float2 rotate(float x, float y, float cos, float sin) {
  const auto of_x = Pack<T, 2>::rounded({__fmul_rn(x, cos), __fmul_rn(x, sin)});
  const auto of_y = Pack<T, 2>::rounded({__fmul_rn(y, cos), __fmul_rn(y, sin)});
  return {__fsub_rn(of_x[0], of_y[1]), __fadd_rn(of_y[0], of_x[1])};
}

// kPairs pairs in two packs: in NeoX style one from each half of the head, otherwise neighbours.
template <class T, int kPairs, bool kNeox>
__device__ void rotate(Pack<T, kPairs> (&packs)[2], Pack<T, kPairs> cos, Pack<T, kPairs> sin) {
  float out[2][kPairs];
#pragma unroll
  for (int i = 0; i < kPairs; ++i) {
    const int x = kNeox ? i : 2 * i;
    const int y = kNeox ? i + kPairs : 2 * i + 1;
    const float2 rotated =
        rotate<T>(packs[x / kPairs][x % kPairs], packs[y / kPairs][y % kPairs], cos[i], sin[i]);
    out[x / kPairs][x % kPairs] = rotated.x;
    out[y / kPairs][y % kPairs] = rotated.y;
  }
  packs[0] = Pack<T, kPairs>::rounded(out[0]);
  packs[1] = Pack<T, kPairs>::rounded(out[1]);
}

}  // namespace common_ops::gpu
