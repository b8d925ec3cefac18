// The first pass over a row, and what a block keeps of it.
#pragma once

#include "gpu/warp.cuh"
#include "sampling/logits.cuh"

namespace common_ops::gpu::sampling {

// The largest logit in each chunk, a run of a thread's batches.
constexpr int kMostChunks = 16;
using ChunkTops = float[kMostChunks][kBlock];

constexpr float kLog2E = 1.44269504F;

// The largest of some logits, and their mass in rounded arithmetic, where that one weighs 1.
struct __align__(16) Survey {
  float top = -kFloatMax;
  float mass = 0;
  float reach = -kFloatMax;  // about their best score, as the logit that has it without noise

  static __device__ Survey in_warp(const Survey& mine, float coldness) {
    const float top = value_of_key(warp_max(rank_key(mine.top)));
    const float share = variant::exp((mine.top - top) * coldness);
    return {top, warp_sum(mine.mass == 0 ? 0 : mine.mass * share),
            value_of_key(warp_max(rank_key(mine.reach)))};
  }
};

__device__ inline float rough_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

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

  // Also calls `visit(batch, its largest logit, its chunk)`.
  template <bool kHasRegisters, class Visit>
  __device__ Survey survey(typename Row::Batch first, float coldness, bool with_mass, Visit visit) {
    const float exponent = coldness * kLog2E;
    Survey survey;
    float chunk_top = -INFINITY;
    logits_.template for_each_batch<kHasRegisters>(first, [&](const auto& batch, uint32_t number) {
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
      visit(batch, largest, number >> chunk_bits_);
    });
    top_ = survey.top;
    return survey;
  }

  __device__ Survey survey(typename Row::Batch first, float coldness, bool with_mass) {
    return survey<Row::kIsPlain>(first, coldness, with_mass, [](const auto&, float, uint32_t) {});
  }

  // A bit for each chunk that has a logit from `floor` up, and `is_wanted(the largest, the chunk)`.
  template <class IsWanted>
  __device__ uint32_t chunks_from(float floor, IsWanted is_wanted) const {
    const uint32_t count = top_ >= floor ? ((logits_.batches() - 1) >> chunk_bits_) + 1 : 0;
    uint32_t chunks = 0;
#pragma unroll 1
    for (uint32_t first = 0; first < count; first += 4) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float top = top_of(first + i);
        chunks |= (top >= floor) & is_wanted(top, first + i) ? 1U << i << first : 0;
      }
    }
    return chunks & ((1U << count) - 1);
  }

  __device__ uint32_t chunks_from(float floor) const {
    return chunks_from(floor, [](float, uint32_t) { return true; });
  }

  __device__ float top_of(uint32_t chunk) const { return chunk_tops_[chunk * kBlock]; }

  // Calls `visit(batch)` for the chunks that have a bit.
  template <class Visit>
  __device__ void read_again(uint32_t chunks, Visit visit) const {
    const uint32_t batches = logits_.batches();
#pragma unroll 1
    for (; chunks != 0; chunks &= chunks - 1) {
      const uint32_t chunk = __ffs(chunks) - 1;
      const uint32_t end = min((chunk + 1) << chunk_bits_, batches);
#pragma unroll 1
      for (uint32_t number = chunk << chunk_bits_; number < end; ++number) {
        visit(logits_.read(number));
      }
    }
  }

  // The same for a long `visit(pack, its first column)` of few chunks. All lanes of the warp take
  // part, and those without a chunk help the others.
  template <class Visit>
  __device__ void read_together(uint32_t chunks, Visit visit) const {
    constexpr uint32_t kAtOnce = kWarpSize / Row::kPacks;
    const uint32_t lane = threadIdx.x % kWarpSize;
    const uint32_t turns = logits_.batches() * Row::kPacks;
#pragma unroll 1
    for (uint32_t owners; (owners = __ballot_sync(kWholeWarp, chunks != 0)) != 0;) {
      const uint32_t own = __ffs(chunks) - 1;
      if (__popc(owners & ((1U << lane) - 1)) < kAtOnce) chunks &= chunks - 1;
#pragma unroll
      for (uint32_t i = 1; i < kAtOnce; ++i) {
        if (i <= lane / Row::kPacks) owners &= owners - 1;
      }
      const int owner = __ffs(owners) - 1;
      const uint32_t first = (__shfl_sync(kWholeWarp, own, owner) << chunk_bits_) * Row::kPacks;
      const uint32_t end = owners == 0 ? 0 : min(first + (Row::kPacks << chunk_bits_), turns);
#pragma unroll 1
      for (uint32_t turn = first + lane % Row::kPacks; turn < end; turn += Row::kPacks) {
        const uint32_t column = logits_.first_column_in_warp(owner, turn);
        visit(logits_.read_pack(column), column);
      }
    }
  }

 private:
  const Row& logits_;
  float* chunk_tops_;
  uint32_t chunk_bits_;
  float top_;
};

}  // namespace common_ops::gpu::sampling
