// Drawing from a shortlist, for a small k.
#pragma once

#include "sampling/rule.cuh"
#include "sampling/survey.cuh"

namespace common_ops::gpu::sampling {

// Finds two floors from the largest logits of groups of threads, as inverted keys whose largest
// over the block counts. It has k tokens from the first up, and its share of k from the second.
__device__ inline uint2 find_floors(Shared& shared, float thread_top, uint32_t k) {
  const uint32_t lanes = k <= 32 ? 8 : k <= 64 ? 4 : 2;
  const uint32_t groups = k <= 32 ? kBlock / 8 : k <= 64 ? kBlock / 4 : kBlock / 2;
  const float top = lanes_max(thread_top, lanes);
  const uint32_t lane = threadIdx.x & (lanes - 1);
  if (lane == 0) shared.group_tops[threadIdx.x >> (__ffs(lanes) - 1)] = top;
  __syncthreads();
  float larger = 0;
#pragma unroll 2
  for (uint32_t four = lane; four < groups / 4; four += lanes) {
    const float4 tops = reinterpret_cast<const float4*>(shared.group_tops)[four];
    larger +=
        (float(tops.x > top) + float(tops.y > top)) + (float(tops.z > top) + float(tops.w > top));
  }
  larger = lanes_sum(larger, lanes);
  const uint32_t key = rank_key(top);
  return {larger < k ? ~key : 0, larger * cluster::size() < k ? ~key : 0};
}

// Collects the blocks' lists in the first block's shortlist, and returns its size there.
template <class T>
__device__ uint32_t join_lists(Shared& shared, const Rule& rule, const Logits<T>& logits) {
  const uint32_t blocks = cluster::size();
  const uint32_t own_size = shared.list_size;
  const uint32_t sent = min(own_size, kListed);
  const uint32_t column = threadIdx.x < sent ? shared.columns[threadIdx.x] : 0;
  const float logit = threadIdx.x < sent ? logits.at(column) : 0;
  const bool sums = threadIdx.x >= kBlock - kWarpSize;
  const uint32_t lane = threadIdx.x % kWarpSize;
  const float mass = sums ? lanes_sum(shared.warp_masses[lane % Team::kWarps], Team::kWarps) : 0;
  if (blocks == 1) {
    if (threadIdx.x == kBlock - 1) shared.total_mass = mass;
    if (threadIdx.x < sent) shared.shortlist[threadIdx.x] = {logit, rule.rough_mass(logit)};
    return own_size;
  }
  const auto list_of = [&](uint32_t block) {
    return reinterpret_cast<uint2*>(shared.arena[block]);
  };
  if (threadIdx.x == kBlock - 1)
    shared.summaries_inbox.store(0, shared.summaries + cluster::rank(),
                                 uint2{own_size, bits_of(mass)});
  if (threadIdx.x < sent)
    shared.lists_inbox.store(0, list_of(cluster::rank()) + threadIdx.x,
                             uint2{bits_of(logit), column});
  if (cluster::rank() != 0) return 0;

  const uint32_t block = threadIdx.x / kWarpSize;
  if (threadIdx.x == 0) shared.summaries_inbox.expect(blocks * sizeof(uint2));
  shared.summaries_inbox.wait();
  const uint2 summary = lane < blocks ? shared.summaries[lane] : uint2{};
  if (sums) {
    const uint32_t received = warp_sum(min(summary.x, kListed));
    if (lane == 0) shared.lists_inbox.expect(received * sizeof(uint2));
    const float total = lanes_sum(float_from(summary.y), Team::kMostBlocks);
    if (lane == 0) shared.total_mass = total;
  }
  const uint32_t size = warp_sum(summary.x);
  const uint32_t start = warp_sum(lane < block ? summary.x : 0);
  const uint32_t count = __shfl_sync(kWholeWarp, summary.x, block);
  shared.lists_inbox.wait();
  __syncthreads();
#pragma unroll 1
  for (uint32_t i = lane; i < count && size <= kListed; i += kWarpSize) {
    const uint2 entry = list_of(block)[i];
    shared.shortlist[start + i] = {float_from(entry.x), rule.rough_mass(float_from(entry.x))};
    shared.columns[start + i] = entry.y;
  }
  return size;
}

// Two or four threads weigh the larger tokens for each of the shortlist.
__device__ inline int32_t judge_shortlist(Shared& shared, Team& team, const Rule& rule,
                                          uint32_t size, float total, float doubt) {
  const uint32_t lanes = size <= kBlock / 4 ? 4 : 2;
  const uint32_t index = threadIdx.x >> (lanes / 2);
  Best best;
  if (index - threadIdx.x % kWarpSize / lanes < size) {
    const float logit = shared.shortlist[index].x;
    const uint32_t column = shared.columns[index];
    const uint32_t score = rule.score(logit, column);
    float count = 0;
    float mass = 0;
#pragma unroll 4
    for (uint32_t two = threadIdx.x & (lanes - 1); 2 * two < size; two += lanes) {
      const float4 others = reinterpret_cast<const float4*>(shared.shortlist)[two];
      const float2 larger{float(others.x > logit), float(others.z > logit)};
      count += larger.x + larger.y;
      mass += fmaf(larger.x, others.y, larger.y * others.w);
    }
    count = lanes_sum(count, lanes);
    mass = lanes_sum(mass, lanes);
    const float limit = rule.limits_mass() && count > 0 ? rule.top_p() * total : INFINITY;
    const bool is_clear = mass < limit * (1 - doubt);
    if (index < size && count < rule.top_k() && !(mass > limit * (1 + doubt)))
      best.offer(score, column, is_clear ? 0 : 1);
  }
  best.words = team.reduce_block(best.words, [](uint4 words) { return Best::in_warp(words); });
  return best.logit() == 0 ? best.token() : kUndecided;
}

// Only the first block gets a result.
template <class T>
__device__ int32_t draw_from_shortlist(const Arguments& arguments, Shared& shared, Team& team,
                                       Rule& rule, const Logits<T>& logits,
                                       typename Logits<T>::Batch first) {
  RowTokens<T> tokens(logits, shared);
  const Survey survey = tokens.survey(first, rule.coldness(), rule.limits_mass());
  const uint2 floors = find_floors(shared, survey.top, rule.top_k());
  const auto combine = [](uint4 words) {
    return uint4{warp_max(words.x), warp_max(words.y), warp_max(words.z)};
  };
  uint4 words = team.reduce_block({rank_key(survey.top), floors.x, floors.y}, combine);
  // The best of the blocks' first floors holds for the row, and so does the worst of their second.
  words.y = ~words.y;
  cluster::wait();
  words = team.reduce_blocks(words, combine);
  rule.set_top(value_of_key(words.x));
  const float mass = warp_sum(survey.mass * rule.rough_mass(survey.top));
  if (threadIdx.x % kWarpSize == 0) shared.warp_masses[threadIdx.x / kWarpSize] = mass;
  const float floor = fmaxf(value_of_key(max(words.y, ~words.z)), rule.floor());

  tokens.for_each_batch_from(floor, [&](const auto& batch) {
    uint32_t wanted = 0;
    int bit = 0;
    batch.for_each([&](float logit, uint32_t) { wanted |= uint32_t{logit >= floor} << bit++; });
    uint32_t place = atomicAdd(&shared.list_size, __popc(wanted));
#pragma unroll 1
    for (; wanted != 0 && place < kListed; wanted &= wanted - 1)
      shared.columns[place++] = batch.column(__ffs(wanted) - 1);
  });
  __syncthreads();
  const uint32_t size = join_lists(shared, rule, logits);
  if (cluster::rank() != 0 || size > kListed) return kUndecided;
  __syncthreads();
  return judge_shortlist(shared, team, rule, size, shared.total_mass, doubt(arguments));
}

}  // namespace common_ops::gpu::sampling
