// A stable counting sort of the experts' ids, in one launch. Blocks cannot wait for each other, so
// each counts all the ids itself, and then places its own share of them and pads its share of
// slots.
#include "gpu/indices.cuh"
#include "gpu/launch.cuh"
#include "gpu/warp.cuh"
#include "moe/problems.hpp"

namespace common_ops::gpu {
namespace {

constexpr int kMostTileWarps = 8;
constexpr int kSharedWords = 12000;

struct Arguments {
  Overlap overlap;
  Divider<uint32_t> blocks;  // of slots
  int share;                 // the ids that a block places
  int tile_warps;            // the warps that place ids at once
  int search_step;           // the largest power of two below the number of buckets
  AlignProblem problem;
};

// Arrays with an entry for each bucket.
struct Buckets {
  uint32_t* earlier;  // the ids before this block's next tile
  uint32_t* counts;   // the others at first, then all
  uint32_t* starts;
  uint32_t* lanes;  // for each warp of a tile, a bit for each lane that holds one
};

// ~0 for padding.
__device__ uint32_t bucket_of(int32_t id, int least_id) {
  return id >= least_id ? uint32_t(id) + 1 : ~0U;
}

// An id that 32 bits cannot hold stays padding, or past the experts.
template <class Id>
__device__ int32_t id_of(const AlignProblem& problem, int entry) {
  const Id id = static_cast<const Id*>(problem.ids.data)[problem.place_of(entry)];
  return min(max(id, Id{INT32_MIN}), Id{INT32_MAX});
}

__device__ bool is_past(uint32_t bucket, uint32_t buckets) {
  return bucket >= buckets && bucket != ~0U;
}

__device__ void stop_if_past(bool has_past_id) {
  stop_if(has_past_id, "each of 'topk_ids' is below 'num_experts' - 1");
}

// Over this lane and those before it.
__device__ uint32_t running_sum(uint32_t value) {
#pragma unroll
  for (int step = 1; step < kWarpSize; step *= 2) {
    const uint32_t before = __shfl_up_sync(kWholeWarp, value, step);
    if (threadIdx.x % kWarpSize >= step) value += before;
  }
  return value;
}

template <class Id>
__device__ void count_all(const AlignProblem& problem, const Buckets& buckets, int first) {
  const uint32_t counted_ids = problem.buckets - 1 - problem.least_id;
  const auto count = [&](int entry, uint32_t id) {
    if (id - problem.least_id < counted_ids)
      atomicAdd((entry < first ? buckets.earlier : buckets.counts) + (id + 1), 1);
  };
  const bool in_fours = problem.id_count > 2 * blockDim.x && problem.is_dense() &&
                        sizeof(Id) == 4 &&
                        reinterpret_cast<uintptr_t>(problem.ids.data) % sizeof(uint4) == 0;
  const int fours = in_fours ? problem.id_count / 4 : 0;
  constexpr int kAtOnce = 4;
  for (int start = threadIdx.x; start < fours; start += kAtOnce * blockDim.x) {
    uint4 ids[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      ids[i] = static_cast<const uint4*>(problem.ids.data)[min(start + i * blockDim.x, fours - 1)];
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int four = start + i * blockDim.x;
      if (four >= fours) break;
      for (const uint32_t id : {ids[i].x, ids[i].y, ids[i].z, ids[i].w}) count(4 * four, id);
    }
  }
#pragma unroll 1
  for (int entry = 4 * fours + threadIdx.x; entry < problem.id_count; entry += blockDim.x) {
    count(entry, id_of<Id>(problem, entry));
  }
}

// Returns the slots that all buckets take.
__device__ uint32_t find_starts(const Arguments& arguments, const Buckets& buckets) {
  __shared__ uint32_t warp_totals[kMaxBlock / kWarpSize];
  const AlignProblem& problem = arguments.problem;
  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;
  uint32_t total = 0;
#pragma unroll 1
  for (int first = 0; first < problem.buckets; first += blockDim.x) {
    const int bucket = first + threadIdx.x;
    const bool exists = bucket < problem.buckets;
    const uint32_t count = exists ? buckets.earlier[bucket] + buckets.counts[bucket] : 0;
    const uint32_t padded =
        arguments.blocks.split(count + problem.block_size - 1).outer * problem.block_size;
    const uint32_t warp_total = warp_sum(padded);
    if (lane == 0) warp_totals[warp] = warp_total;
    const uint32_t through = running_sum(padded);
    __syncthreads();
    const uint32_t others = lane < blockDim.x / kWarpSize ? warp_totals[lane] : 0;
    const uint32_t start = total + warp_sum(lane < warp ? others : 0) + through - padded;
    total += warp_sum(others);
    if (exists) {
      buckets.counts[bucket] = count;
      buckets.starts[bucket] = start;
    }
    __syncthreads();
  }
  return total;
}

__device__ void pad_slots(const Arguments& arguments, const Buckets& buckets, uint32_t total) {
  const AlignProblem& problem = arguments.problem;
  // From the last thread down, since the first ones have ids to place.
#pragma unroll 1
  for (uint32_t slot = (blockIdx.x + 1) * blockDim.x - 1 - threadIdx.x; slot < problem.slots;
       slot += gridDim.x * blockDim.x) {
    bool taken = false;
    if (slot < total) {
      int bucket = 0;
      for (int step = arguments.search_step; step > 0; step /= 2) {
        const int next = min(bucket + step, problem.buckets - 1);
        if (buckets.starts[next] <= slot) bucket = next;
      }
      taken = slot - buckets.starts[bucket] < buckets.counts[bucket];
      const auto block = arguments.blocks.split(slot);
      if (block.inner == 0) problem.block_experts[block.outer] = bucket - 1;
    }
    if (problem.pad && !taken) problem.sorted[slot] = problem.id_count;
  }
}

template <class Id>
__global__ void __launch_bounds__(kMaxBlock) align_kernel(const Arguments arguments) {
  extern __shared__ uint32_t shared[];
  const AlignProblem& problem = arguments.problem;
  const int count = problem.buckets;
  const Buckets buckets{shared, shared + count, shared + 2 * count, shared + 3 * count};
  for (int i = threadIdx.x; i < (3 + arguments.tile_warps) * count; i += blockDim.x) shared[i] = 0;
  const int warp = threadIdx.x / kWarpSize;
  const uint32_t lane_bit = 1U << (threadIdx.x % kWarpSize);
  const int tile = arguments.tile_warps * kWarpSize;
  const int first = min(int64_t{blockIdx.x} * arguments.share, int64_t{problem.id_count});
  const int end = min(first + arguments.share, problem.id_count);
  const auto bucket_in_tile = [&](int start) {
    const int entry = start + threadIdx.x;
    return threadIdx.x < tile && entry < end
               ? bucket_of(id_of<Id>(problem, entry), problem.least_id)
               : ~0U;
  };
  __syncthreads();
  arguments.overlap.await_earlier_kernels();

  uint32_t bucket = bucket_in_tile(first);
  count_all<Id>(problem, buckets, first < end ? first : 0);
  if (bucket < count) atomicOr(&buckets.lanes[warp * count + bucket], lane_bit);
  __syncthreads();
  const uint32_t total = find_starts(arguments, buckets);
  if (blockIdx.x == 0 && threadIdx.x == 0) *problem.total = total;

  bool has_past_id = false;
#pragma unroll 1
  for (int start = first; start < end; start += tile) {
    if (start > first) {
      __syncthreads();
      if (bucket < count) {
        atomicAdd(&buckets.earlier[bucket], 1);
        atomicAnd(&buckets.lanes[warp * count + bucket], ~lane_bit);
      }
      bucket = bucket_in_tile(start);
      if (bucket < count) atomicOr(&buckets.lanes[warp * count + bucket], lane_bit);
      __syncthreads();
    }
    has_past_id |= is_past(bucket, count);
    if (bucket >= count) continue;
    uint32_t slot = buckets.starts[bucket] + buckets.earlier[bucket];
#pragma unroll
    for (int i = 0; i < kMostTileWarps; ++i) {
      if (i <= warp)
        slot += __popc(buckets.lanes[i * count + bucket] & (i < warp ? ~0U : lane_bit - 1));
    }
    problem.sorted[slot] = start + threadIdx.x;
  }
  pad_slots(arguments, buckets, total);
  stop_if_past(has_past_id);
}

struct SmallArguments {
  const int32_t* ids;
  int32_t* sorted;
  Overlap overlap;
  uint32_t threads;
  uint32_t share;  // the slots of a block
  uint32_t padded_slots;
  uint32_t id_count;
  uint32_t buckets;
  Divider<uint32_t> blocks;
  uint32_t block_size;
  int32_t* block_experts;
  int32_t* total;
  int32_t least_id;
};

// A block has a thread for each id and for each bucket. It pads its share of the slots, and then
// writes the ids that fall in it.
__global__ void __launch_bounds__(kMaxBlock) small_align_kernel(const SmallArguments arguments) {
  // For each warp of ids and each bucket: a bit for each lane that holds one, and the count before.
  extern __shared__ uint2 tallies[];
  // In blocks: where each warp's buckets start, and each bucket from there.
  __shared__ uint32_t warp_starts[kMaxBlock / kWarpSize];
  __shared__ uint32_t starts[kMaxBlock];
  const uint32_t thread = threadIdx.x;
  const uint32_t lane = thread % kWarpSize;
  const uint32_t warp = thread / kWarpSize;
  const uint32_t buckets = arguments.buckets;
  const uint32_t id_warps = (arguments.id_count + kWarpSize - 1) / kWarpSize;
  const uint32_t first_slot = blockIdx.x * arguments.share;
  if (thread < arguments.id_count && arguments.overlap.should_prefetch())
    gpu::prefetch(arguments.ids + thread);
  arguments.overlap.await_earlier_kernels();

  const int32_t id = thread < arguments.id_count ? arguments.ids[thread] : INT32_MIN;
#pragma unroll 1
  for (uint32_t i = thread; i < id_warps * buckets; i += arguments.threads) tallies[i] = {};
  if (warp == 0) warp_starts[lane] = 0;
  const uint32_t padded_end = min(first_slot + arguments.share, arguments.padded_slots);
#pragma unroll 1
  for (uint32_t slot = first_slot + thread; slot < padded_end; slot += arguments.threads)
    arguments.sorted[slot] = arguments.id_count;
  __syncthreads();
  const uint32_t bucket = bucket_of(id, arguments.least_id);
  if (bucket < buckets) atomicOr(&tallies[warp * buckets + bucket].x, 1U << lane);
  __syncthreads();

  uint32_t through = 0;
  if (thread - lane < buckets) {
    uint32_t count = 0;
    constexpr int kAtOnce = 4;
#pragma unroll 1
    for (uint32_t first = 0; thread < buckets && first < id_warps; first += kAtOnce) {
      uint2* tally = tallies + first * buckets + thread;
      uint32_t lanes[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) lanes[i] = first + i < id_warps ? tally[i * buckets].x : 0;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (lanes[i] != 0) tally[i * buckets].y = count;
        count += __popc(lanes[i]);
      }
    }
    const uint32_t blocks = arguments.blocks.split(count + arguments.block_size - 1).outer;
    // With few ids, no bucket has a second block.
    const bool has_more = __any_sync(kWholeWarp, blocks > 1);
    through = has_more ? running_sum(blocks)
                       : __popc(__ballot_sync(kWholeWarp, blocks > 0) << (kWarpSize - 1 - lane));
    const uint32_t warp_blocks = warp_sum(blocks);
    if (lane > warp) atomicAdd(&warp_starts[lane], warp_blocks);
    starts[thread] = through - blocks;
  }
  __syncthreads();

  if (bucket < buckets) {
    const uint2 tally = tallies[warp * buckets + bucket];
    const uint32_t slot =
        (warp_starts[bucket / kWarpSize] + starts[bucket]) * arguments.block_size + tally.y +
        __popc(tally.x & ((1U << lane) - 1));
    const bool is_mine = slot - first_slot < arguments.share;
    if (is_mine) arguments.sorted[slot] = thread;
    const auto block = arguments.blocks.split(slot);
    if (is_mine && block.inner == 0) arguments.block_experts[block.outer] = id;
  }
  if (thread == buckets - 1 && blockIdx.x == 0)
    *arguments.total = (warp_starts[warp] + through) * arguments.block_size;
  stop_if_past(is_past(bucket, buckets));
}

// Returns false, having done nothing, for int64 ids, or more ids or buckets than a block has
// threads.
bool try_run_small(const AlignProblem& problem, const Launch& launch) {
  const int padded_slots = problem.pad ? problem.slots : 0;
  const int64_t words = 2 * ceil_div(problem.id_count, kWarpSize) * problem.buckets;
  const int64_t least_threads = max(problem.id_count, problem.buckets);
  if (least_threads > kMaxBlock || words > kSharedWords - kMaxBlock || !problem.is_dense() ||
      problem.ids_dtype != Dtype::kInt32)
    return false;
  const uint32_t threads = ceil_div(least_threads, kWarpSize) * kWarpSize;
  const int64_t blocks =
      max(min(ceil_div(padded_slots, threads), launch.tuning().multiprocessors), int64_t{1});
  launch_kernel(small_align_kernel, Grid{blocks, dim3(threads), 1, int(words * sizeof(uint32_t))},
                launch,
                SmallArguments{static_cast<const int32_t*>(problem.ids.data), problem.sorted,
                               Overlap(launch, blocks, threads), threads,
                               uint32_t(ceil_div(problem.slots, blocks)), uint32_t(padded_slots),
                               uint32_t(problem.id_count), uint32_t(problem.buckets),
                               Divider<uint32_t>(problem.block_size), uint32_t(problem.block_size),
                               problem.block_experts, problem.total, problem.least_id});
  return true;
}

}  // namespace

void run(const AlignProblem& problem, const Launch& launch) {
  if (try_run_small(problem, launch)) return;
  static_assert(kSharedWords >= 3 * kMostBuckets + kMostBuckets);
  const int tile_warps = min(kSharedWords / problem.buckets - 3, kMostTileWarps);
  const int tile = tile_warps * kWarpSize;
  const int64_t wanted =
      max(ceil_div(problem.id_count, kWarpSize), ceil_div(problem.buckets, kWarpSize));
  const int block = min(max(wanted * kWarpSize, int64_t{tile}), int64_t{kMaxBlock});
  const int64_t tiles = max(ceil_div(problem.id_count, tile), int64_t{1});
  const int64_t blocks =
      min(max(tiles, ceil_div(problem.slots, block)), launch.tuning().multiprocessors);
  const int bytes = (3 + tile_warps) * problem.buckets * sizeof(uint32_t);
  launch_kernel(problem.ids_dtype == Dtype::kInt32 ? align_kernel<int32_t> : align_kernel<int64_t>,
                Grid{blocks, dim3(block), 1, bytes}, launch,
                Arguments{Overlap(launch), Divider<uint32_t>(problem.block_size),
                          int(ceil_div(tiles, blocks) * tile), tile_warps,
                          (1 << log2_ceil(problem.buckets)) / 2, problem});
}

}  // namespace common_ops::gpu
