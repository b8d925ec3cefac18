// Drawing from a shortlist, for a small k.
//
// The threads of a row form groups, each with its largest logit. A floor that k groups reach lets
// through every token that can stay, and few others. The first block reads again the chunks that
// reach it, and judges all their tokens that do.
#pragma once

#include <cstddef>

#include "sampling/rule.cuh"
#include "sampling/survey.cuh"

namespace common_ops::gpu::sampling {

constexpr int kGroups = 256;
constexpr int kLargestListedK = kGroups / 2;
constexpr int kListed = kBlock;  // the room for tokens

// What a block tells the first: the mass of its tokens, and the chunks to read again, each as
// its number times kBlock plus its thread.
struct __align__(16) Report {
  float mass;
  uint32_t size;
  uint16_t chunks[kListed - 4];

  // Only the start of a report is sent, since each block has about its share of the chunks.
  static __host__ __device__ constexpr uint32_t sent_packs(uint32_t block_bits) {
    const uint32_t share = sizeof(Report) / kPackBytes >> block_bits;
    return share > 12 ? share : 12;
  }
  static __device__ uint32_t room(uint32_t block_bits) {
    return (sent_packs(block_bits) * kPackBytes - offsetof(Report, chunks)) / sizeof(uint16_t);
  }
};

// It lives in shared memory. Of a cluster's blocks, only the first gets a result.
class Shortlist {
 public:
  // A barrier of the cluster, or of a lone block, must come before anything else.
  __device__ void open() {
    if (threadIdx.x < kGroups) own_keys_[threadIdx.x] = 0;
    tokens_[threadIdx.x] = {-INFINITY, 0};
    if (threadIdx.x != 0) return;
    size_ = own_.size = 0;
    keys_inbox_.open();
    reports_inbox_.open();
  }

  // Ends with a barrier of the block.
  __device__ void add_to_group(float thread_top, uint32_t block_bits) {
    atomicMax(&own_keys_[threadIdx.x & ((kGroups >> block_bits) - 1)], rank_key(thread_top));
    __syncthreads();
  }

  struct Bounds {
    float top;
    float floor;
  };

  __device__ Bounds find_bounds(uint32_t k, uint32_t rank, uint32_t block_bits) {
    const uint32_t* keys = share_keys(rank, block_bits);
    const uint32_t lane = threadIdx.x % kWarpSize;
    const uint4 low = reinterpret_cast<const uint4*>(keys)[lane];
    const uint4 high = reinterpret_cast<const uint4*>(keys)[lane + kWarpSize];
    // Each warp tries two floors. Taken from the keys, they suit any scale and any outliers.
    const uint4 some = reinterpret_cast<const uint4*>(
        keys)[threadIdx.x / kWarpSize * (kGroups / 4 / Team::kWarps)];
    const uint32_t floors[2] = {max(some.x, some.y), max(some.z, some.w)};
    uint32_t top = 0;
    float counts[2] = {};
#pragma unroll
    for (const uint32_t key : {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}) {
      top = max(top, key);
#pragma unroll
      for (int i = 0; i < 2; ++i) counts[i] += key >= floors[i] ? 1.0F : 0.0F;
    }
    top = warp_max(top);
    const uint32_t floor = max(warp_sum(uint32_t(counts[0])) >= k ? floors[0] : 0,
                               warp_sum(uint32_t(counts[1])) >= k ? floors[1] : 0);
    if (lane == 0) floors_[threadIdx.x / kWarpSize] = floor;
    __syncthreads();
    return {value_of_key(top),
            value_of_key(warp_max(max(floors_[lane % Team::kWarps], rank_key(-kFloatMax))))};
  }

  // `chunks` has a bit for each of this thread's, and `mass` is that of all its tokens.
  __device__ void report(uint32_t chunks, float mass, uint32_t rank, uint32_t block_bits) {
    uint32_t place = chunks != 0 ? atomicAdd(&own_.size, __popc(chunks)) : 0;
    mass = warp_sum(mass);
    if (threadIdx.x % kWarpSize == 0) warp_masses_[threadIdx.x / kWarpSize] = mass;
#pragma unroll 1
    for (; chunks != 0 && place < Report::room(0); chunks &= chunks - 1) {
      own_.chunks[place++] = (__ffs(chunks) - 1) * kBlock + threadIdx.x;
    }
    __syncthreads();
    if (block_bits == 0) return;
    const uint32_t packs = Report::sent_packs(block_bits);
    if (rank == 0) {
      if (threadIdx.x == 0)
        reports_inbox_.expect((packs << block_bits) * kPackBytes - packs * kPackBytes);
      return reports_inbox_.wait();
    }
    if (threadIdx.x >= packs) return;
    uint4 pack = reinterpret_cast<const uint4*>(&own_)[threadIdx.x];
    if (threadIdx.x == 0) pack.x = bits_of(own_mass());
    reports_inbox_.store(0, received_ + (rank - 1) * packs + threadIdx.x, pack);
  }

  // Lists the reported tokens from `floor` up. Returns their number, which may be over kListed.
  template <class Row>
  __device__ uint32_t collect(const Row& logits, const Rule& rule, float floor, uint32_t chunk_bits,
                              uint32_t block_bits) {
    const uint32_t rank = threadIdx.x & ((1U << block_bits) - 1);
    const Report& report = report_of(rank, block_bits);
    const bool is_whole = report.size <= Report::room(block_bits);
    const uint32_t pack_bits = chunk_bits + log2_of_packs<Row>;
#pragma unroll 1
    for (uint32_t i = threadIdx.x >> block_bits; is_whole && i < report.size << pack_bits;
         i += kBlock >> block_bits) {
      const uint32_t chunk = report.chunks[i >> pack_bits];
      const uint32_t turn = (chunk / kBlock << pack_bits) + (i & ((1U << pack_bits) - 1));
      const uint32_t column = logits.first_column(rank, chunk % kBlock, turn);
      const auto pack = logits.read_pack(column);
      uint32_t count = 0;
#pragma unroll
      for (int j = 0; j < Row::kSize; ++j) count += pack[j] >= floor;
      if (count == 0) continue;
      uint32_t place = atomicAdd(&size_, count);
      if (place + count > kListed) break;
#pragma unroll
      for (int j = 0; j < Row::kSize; ++j) {
        const float mass = rule.rough_mass(pack[j]);
        if (!(pack[j] >= floor)) continue;
        tokens_[place] = {pack[j], mass};
        columns_[place++] = column + j;
      }
    }
    if (!is_whole) atomicAdd(&size_, kListed + 1);
    if (threadIdx.x >= kBlock - kWarpSize) {
      const uint32_t lane = threadIdx.x % kWarpSize;
      const float of_warp = lane < Team::kWarps ? warp_masses_[lane] : 0;
      const float of_block = lane > 0 && lane == rank ? report.mass : 0;
      const float total = warp_sum(of_warp + of_block);
      if (lane == 0) total_mass_ = total;
    }
    __syncthreads();
    return size_;
  }

  // Up to four threads weigh the larger tokens for each token. All threads take part.
  __device__ int32_t judge(const Rule& rule, uint32_t size, float doubt) {
    const uint32_t lane_bits = size <= kBlock / 4 ? 2 : size <= kBlock / 2 ? 1 : 0;
    const uint32_t lanes = 1U << lane_bits;
    const uint32_t index = threadIdx.x >> lane_bits;
    const bool is_needed = threadIdx.x / kWarpSize * kWarpSize >> lane_bits < size;
    const float2 token = tokens_[index];
    const uint32_t column = columns_[index];
    uint32_t score = 0;
    float count = 0;
    float mass = 0;
    if (is_needed) {
      score = rule.score(token.x, column);
#pragma unroll 4
      for (uint32_t two = threadIdx.x & (lanes - 1); 2 * two < size; two += lanes) {
        const float4 others = reinterpret_cast<const float4*>(tokens_)[two];
        const float2 larger{float(others.x > token.x), float(others.z > token.x)};
        count += larger.x + larger.y;
        mass += fmaf(larger.x, others.y, larger.y * others.w);
      }
#pragma unroll
      for (uint32_t step = 1; step < 4; step *= 2) {
        const float2 other{__shfl_xor_sync(kWholeWarp, count, step),
                           __shfl_xor_sync(kWholeWarp, mass, step)};
        if (step < lanes) count += other.x;
        if (step < lanes) mass += other.y;
      }
    }
    const bool in_top_k = index < size && count < rule.top_k();
    const float total = rule.shares_top_k()
                            ? block_sum(in_top_k && (threadIdx.x & (lanes - 1)) == 0 ? token.y : 0)
                            : total_mass_;
    Choice best{};  // its place is twice the column, plus 1 if it is not clear that the token stays
    if (is_needed) {
      const float limit = rule.limits_mass() && count > 0 ? rule.top_p() * total : INFINITY;
      const bool may_stay = in_top_k && token.x >= rule.floor() && !(mass > limit * (1 + doubt));
      best = warp_best({may_stay ? score : 0, 2 * column + !(mass < limit * (1 - doubt))});
    }
    if (threadIdx.x % kWarpSize == 0) winners_[threadIdx.x / kWarpSize] = best;
    __syncthreads();
    best = warp_best(winners_[threadIdx.x % Team::kWarps]);
    return best.key == 0 ? -1 : best.place % 2 == 0 ? int32_t(best.place / 2) : kUndecided;
  }

 private:
  template <class Row>
  static constexpr uint32_t log2_of_packs = log2_ceil(Row::kPacks);

  // Gives every block the keys of all groups.
  __device__ const uint32_t* share_keys(uint32_t rank, uint32_t block_bits) {
    if (block_bits == 0) return own_keys_;
    constexpr uint32_t kPacks = kGroups / 4;
    const uint32_t own_packs = kPacks >> block_bits;
    const uint32_t pack = threadIdx.x & (own_packs - 1);
    if (threadIdx.x < kPacks) {
      keys_inbox_.store((threadIdx.x << block_bits) / kPacks,
                        reinterpret_cast<uint4*>(all_keys_) + rank * own_packs + pack,
                        reinterpret_cast<const uint4*>(own_keys_)[pack]);
    }
    if (threadIdx.x == kPacks) keys_inbox_.expect(sizeof all_keys_);
    keys_inbox_.wait();
    return all_keys_;
  }

  __device__ float block_sum(float value) {
    value = warp_sum(value);
    if (threadIdx.x % kWarpSize == 0) warp_masses_[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    return own_mass();
  }

  __device__ float own_mass() const {
    float sums[4] = {};
#pragma unroll
    for (int i = 0; i < Team::kWarps; ++i) sums[i % 4] += warp_masses_[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  __device__ const Report& report_of(uint32_t rank, uint32_t block_bits) const {
    return rank == 0 ? own_
                     : *reinterpret_cast<const Report*>(
                           received_ + (rank - 1) * Report::sent_packs(block_bits));
  }

  __align__(16) uint32_t own_keys_[kGroups];  // of the groups' largest logits
  __align__(16) uint32_t all_keys_[kGroups];
  uint32_t floors_[Team::kWarps];
  __align__(16) float warp_masses_[Team::kWarps];
  Report own_;
  uint4 received_[Report::sent_packs(log2_ceil(Team::kMostBlocks)) * Team::kMostBlocks];
  __align__(16) float2 tokens_[kListed];  // logits and their masses
  uint32_t columns_[kListed];
  Choice winners_[Team::kWarps];
  cluster::Inbox keys_inbox_;
  cluster::Inbox reports_inbox_;
  uint32_t size_;
  float total_mass_;
};

}  // namespace common_ops::gpu::sampling
