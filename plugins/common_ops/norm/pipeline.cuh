// The steps that the norm kernels share. A thread's share of a row is pieces: packs of 16 bytes,
// and single elements at the ends of a ragged row, one that starts or ends within a pack.
#pragma once

#include <type_traits>

#include "norm/problems.hpp"
#include "quantization/groups.cuh"

namespace common_ops::gpu::norm {

template <class Element, NormSteps kSteps, class WeightElement = Element>
struct Pipeline {
  static constexpr bool kNorm = kSteps != NormSteps::kQuantize;
  static constexpr bool kAdd = kNorm && kSteps != NormSteps::kNorm;
  static constexpr bool kQuantize = !kNorm || kSteps == NormSteps::kAddNormQuantize;
  static constexpr bool kGroups = kSteps == NormSteps::kAddNormGroups;
  using In = Element;
  using Weight = WeightElement;
  using WithFloatWeight = Pipeline<Element, kSteps, float>;
  using Out = std::conditional_t<kQuantize || kGroups, Float8, Element>;
};

// Calls `function` with a value of the problem's Pipeline.
template <class Function>
void with_pipeline(const NormProblem& problem, Function function) {
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    switch (problem.steps) {
      case NormSteps::kNorm:
        return function(Pipeline<T, NormSteps::kNorm>{});
      case NormSteps::kAddNorm:
        return function(Pipeline<T, NormSteps::kAddNorm>{});
      case NormSteps::kQuantize:
        return function(Pipeline<T, NormSteps::kQuantize>{});
      case NormSteps::kAddNormQuantize:
        return function(Pipeline<T, NormSteps::kAddNormQuantize>{});
      case NormSteps::kAddNormGroups:
        return function(Pipeline<T, NormSteps::kAddNormGroups>{});
    }
  });
}

// Returns false, having done nothing, unless the rows are a model's usual ones.
bool try_run_plain(const NormProblem& problem, const Launch& launch);

struct Totals {
  float squares = 0;
  float largest = 0;  // of the weighted magnitudes
};

// A result is value * norm, and its fp8 code value * norm * quantize + zero.
struct Factors {
  float norm = 1;
  float quantize = 1;
  float zero = 0;
};

template <class P>
struct Row {
  using In = typename P::In;
  bool exists;
  const In* input;
  In* residual;
  const typename P::Weight* weight;
  typename P::Out* out;
  float* scale;
  RowIndex place;
};

// kCount neighbouring columns of a row on their way through the pipeline. One that was never
// loaded adds nothing to the totals.
template <class P, int kCount>
struct Piece {
  using InPack = Pack<typename P::In, kCount>;
  InPack input;
  InPack residual;
  static constexpr int kWeights =
      kCount < kPackSize<typename P::Weight> ? kCount : kPackSize<typename P::Weight>;
  Pack<typename P::Weight, kWeights> weights[kCount / kWeights];
  float values[kCount];

  __device__ void load(const Row<P>& row, int64_t column) {
    input.load(row.input + column);
    if constexpr (P::kAdd) residual.load(row.residual + column);
  }

  template <bool kAligned>
  __device__ void load_weight(const Row<P>& row, int64_t column) {
#pragma unroll
    for (int i = 0; P::kNorm && i < kCount / kWeights; ++i) {
      weights[i].template load<kAligned>(row.weight + column + i * kWeights);
    }
  }

  __device__ void add() {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = P::kAdd ? input[i] + residual[i] : input[i];
  }

  __device__ void store_residual(const Row<P>& row, int64_t column) const {
    if constexpr (P::kAdd) InPack::rounded(values).store(row.residual + column);
  }

  // Weighting before the reduction lets one reduction find both totals.
  __device__ void weigh(float weight_offset, Totals& totals) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if constexpr (P::kNorm) {
        totals.squares = fmaf(values[i], values[i], totals.squares);
        values[i] *= weights[i / kWeights][i % kWeights] + weight_offset;
      }
      if constexpr (P::kQuantize) totals.largest = fmaxf(totals.largest, fabsf(values[i]));
    }
  }

  __device__ void store(const Row<P>& row, int64_t column, const Factors& factors) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if constexpr (P::kNorm) values[i] *= factors.norm;
      if constexpr (P::kQuantize) values[i] = fmaf(values[i], factors.quantize, factors.zero);
    }
    Pack<typename P::Out, kCount>::rounded(values).store(row.out + column);
  }

  // Every lane of a warp comes here, whether its piece exists or not.
  __device__ void store_groups(const GroupCoding& coding, const Row<P>& row, Float8* codes,
                               unsigned column, bool exists, const Factors& factors) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] *= factors.norm;
    round_all<typename P::In>(values);
    const unsigned group = column >> (__ffs(coding.group_size) - 1);
    quantize_in_lanes(coding, values, exists, codes, column,
                      scale_address(coding, row.place, group), group);
  }
};

template <class P>
__device__ Totals combine(Totals a, Totals b) {
  return {P::kNorm ? a.squares + b.squares : 0, P::kQuantize ? fmaxf(a.largest, b.largest) : 0};
}

// Also stores the row's scale.
template <class P>
__device__ Factors factors_of(const Row<P>& row, Totals totals, float inverse_width, float eps) {
  Factors factors;
  if constexpr (P::kNorm) {
    factors.norm = variant::rsqrt(totals.squares * inverse_width + eps);
  }
  if constexpr (P::kQuantize) {
    // Correctly rounded in every variant, so that all of them give the same codes.
    const float scale = __fdiv_rn(totals.largest * factors.norm, kFloat8Max);
    if (threadIdx.x == 0 && row.exists) *row.scale = scale;
    factors.quantize = scale == 0 ? 0 : fminf(__frcp_rn(scale), kFloatMax);
    factors.zero = scale == 0 ? 0.0F : -0.0F;  // adding -0 changes nothing; +0 clears a sign
  }
  return factors;
}

}  // namespace common_ops::gpu::norm
