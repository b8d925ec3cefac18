// The first pass over a row, and what a block keeps of it.
#pragma once

#include "sampling/logits.cuh"

namespace common_ops::gpu::sampling {

constexpr int kBlock = Team::kBlock;
constexpr int kListed = 256;  // the room in a block's shortlist
constexpr int kLargestListedK = kListed / 2;
constexpr int kArenaRows = 20;

struct Shared {
  Team::Shared team;
  cluster::Inbox summaries_inbox;
  cluster::Inbox lists_inbox;
  uint2 summaries[Team::kMostBlocks];  // the size of each block's list, and the mass of its tokens
  __align__(16) float group_tops[kListed];
  __align__(16) float warp_masses[Team::kWarps];
  float total_mass;
  uint32_t list_size;
  uint32_t columns[kListed];
  __align__(16) float2 shortlist[kListed];  // logits and their masses
  // First a row for each block, in which the first block receives its logits and columns. The rest
  // holds the largest logit in each chunk, a run of a thread's batches.
  __align__(16) float arena[kArenaRows][kBlock];
};
static_assert(Team::kMostBlocks < kArenaRows && Team::kMostBlocks <= Team::kWarps);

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
template <class T>
class RowTokens {
 public:
  __device__ RowTokens(const Logits<T>& logits, Shared& shared)
      : logits_(logits), chunk_tops_(&shared.arena[cluster::size()][threadIdx.x]) {
    const uint32_t room = kArenaRows - cluster::size();
    while (logits.batches() > room << chunk_bits_) ++chunk_bits_;
  }

  __device__ Survey survey(typename Logits<T>::Batch first, float coldness, bool with_mass) {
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

  template <class Visit>
  __device__ void operator()(float floor, Visit visit) const {
    for_each_batch_from(floor, [&](auto batch) { batch.for_each_from(floor, visit); });
  }

  template <class Visit>
  __device__ void for_each_batch_from(float floor, Visit visit) const {
    const uint32_t batches = logits_.batches();
    uint32_t chunks = 0;
#pragma unroll 4
    for (uint32_t chunk = 0; chunk << chunk_bits_ < batches; ++chunk) {
      chunks |= uint32_t{chunk_tops_[chunk * kBlock] >= floor} << chunk;
    }
#pragma unroll 1
    for (; chunks != 0; chunks &= chunks - 1) {
      const uint32_t first = (__ffs(chunks) - 1) << chunk_bits_;
#pragma unroll 1
      for (uint32_t number = first; number < min(first + (1U << chunk_bits_), batches); ++number) {
        visit(logits_.read(number));
      }
    }
  }

 private:
  static __device__ float rough_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }

  const Logits<T>& logits_;
  float* chunk_tops_;
  uint32_t chunk_bits_ = 0;
};

}  // namespace common_ops::gpu::sampling
