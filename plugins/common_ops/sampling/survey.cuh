// The first pass over a row, and what a block keeps of it.
#pragma once

#include "gpu/warp.cuh"
#include "sampling/logits.cuh"

namespace common_ops::gpu::sampling {

// The largest logit in each chunk, a run of a thread's batches.
constexpr int kMostChunks = 16;
using ChunkTops = float[kMostChunks][kBlock];

// The largest of some logits, and their mass in rounded arithmetic, where that one weighs 1.
struct Survey {
  float top = -kFloatMax;
  float mass = 0;

  __device__ uint4 words() const { return {rank_key(top), bits_of(mass)}; }
  static __device__ Survey from(uint4 words) {
    return {value_of_key(words.x), float_from(words.y)};
  }
  static __device__ uint4 in_warp(uint4 mine, float coldness) {
    const uint32_t key = warp_max(mine.x);
    const float share = variant::exp((value_of_key(mine.x) - value_of_key(key)) * coldness);
    return {key, bits_of(warp_sum(mine.x == 0 ? 0 : float_from(mine.y) * share))};
  }
};

// One thread's tokens. After the survey, it reads again only the chunks that matter.
template <class Row>
class RowTokens {
 public:
  __device__ RowTokens(const Row& logits, ChunkTops& tops)
      : logits_(logits),
        chunk_tops_(&tops[0][threadIdx.x]),
        chunk_bits_(32 - __clz((logits.batches() - 1) / kMostChunks)) {}

  // A chunk has 2^chunk_bits batches.
  __device__ uint32_t chunk_bits() const { return chunk_bits_; }

  __device__ Survey survey(typename Row::Batch first, float coldness, bool with_mass) {
    const float exponent = coldness * 1.44269504F;
    Survey survey;
    float chunk_top = -INFINITY;
    logits_.for_each_batch(first, [&](const auto& batch, uint32_t number) {
      const float largest = batch.largest();
      chunk_top = number % (1U << chunk_bits_) == 0 ? largest : fmaxf(chunk_top, largest);
      chunk_tops_[(number >> chunk_bits_) * kBlock] = chunk_top;
      const float top = fmaxf(survey.top, largest);
      if (with_mass) {
        float masses[4] = {survey.mass * rough_exp2((survey.top - top) * exponent)};
        int turn = 0;
        batch.for_each([&](float logit, uint32_t) {
          masses[++turn % 4] += rough_exp2((fmaxf(logit, -INFINITY) - top) * exponent);
        });
        survey.mass = (masses[0] + masses[1]) + (masses[2] + masses[3]);
      }
      survey.top = top;
    });
    return survey;
  }

  // A bit for each chunk that has a logit from `floor` up.
  __device__ uint32_t chunks_from(float floor) const {
    const uint32_t count = ((logits_.batches() - 1) >> chunk_bits_) + 1;
    uint32_t chunks = 0;
#pragma unroll 1
    for (uint32_t first = 0; first < count; first += 4) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        chunks |= chunk_tops_[(first + i) * kBlock] >= floor ? 1U << i << first : 0;
    }
    return chunks & ((1U << count) - 1);
  }

  template <class Visit>
  __device__ void operator()(float floor, Visit visit) const {
    const uint32_t batches = logits_.batches();
#pragma unroll 1
    for (uint32_t chunks = chunks_from(floor); chunks != 0; chunks &= chunks - 1) {
      const uint32_t first = (__ffs(chunks) - 1) << chunk_bits_;
#pragma unroll 1
      for (uint32_t number = first; number < min(first + (1U << chunk_bits_), batches); ++number) {
        logits_.read(number).for_each_from(floor, visit);
      }
    }
  }

 private:
  static __device__ float rough_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }

  const Row& logits_;
  float* chunk_tops_;
  uint32_t chunk_bits_;
};

}  // namespace common_ops::gpu::sampling
