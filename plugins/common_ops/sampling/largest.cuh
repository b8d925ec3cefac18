// The largest logit of a row, for a temperature of 0.
#pragma once

#include "sampling/team.cuh"

namespace common_ops::gpu::sampling {

// Of this thread's tokens. Key 0 is none.
template <class Row>
__device__ Choice own_largest(const Row& logits, typename Row::Batch first) {
  float top = -INFINITY;
  Pack<typename Row::Element> best;
  uint32_t place = 0;
  logits.template for_each_batch<true>(first, [&](const auto& batch, uint32_t) {
#pragma unroll
    for (int i = 0; i < Row::kPacks; ++i) {
      if (!(batch.tops[i] > top)) continue;
      top = batch.tops[i];
      best = batch.packs[i];
      place = batch.first_column + i * batch.pack_columns;
    }
  });
  uint32_t within = 0;
#pragma unroll
  for (int j = Row::kSize - 1; j >= 0; --j) within = best[j] == top ? j : within;
  return {top > -INFINITY ? rank_key(top) : 0, place + within};
}

__device__ inline int32_t token_of(Choice choice) {
  return choice.key == 0 ? -1 : int32_t(choice.place);
}

// For a temperature of 0 in every row.
void run_greedy(const SampleProblem& problem, const Launch& launch);

}  // namespace common_ops::gpu::sampling
