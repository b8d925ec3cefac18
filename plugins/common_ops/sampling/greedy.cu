// `sample` at a temperature of 0 in every row.
#include "sampling/largest.cuh"

namespace common_ops::gpu::sampling {
namespace {

struct Arguments {
  LogitRows rows;
  uint32_t block_bits;
  uint32_t thread_bits;
  Overlap overlap;
  CacheHint hint;
  Rows out;
};

template <class Row>
__global__ void __launch_bounds__(kMaxBlock, 1) greedy_kernel(const Arguments arguments) {
  __shared__ uint2 of_warps[kMaxBlock / kWarpSize];
  __shared__ uint2 of_blocks[Team::kMostBlocks];
  __shared__ cluster::Inbox inbox;
  const uint32_t blocks = 1U << arguments.block_bits;
  const uint32_t row = blockIdx.x >> arguments.block_bits;
  const uint32_t rank = blockIdx.x & (blocks - 1);
  const Row logits(arguments.rows, row, rank, blocks, arguments.thread_bits, arguments.hint);
  if (arguments.overlap.should_prefetch()) logits.prefetch(0);
  arguments.overlap.await_earlier_kernels();

  const auto first = logits.start(0);
  if (threadIdx.x == 0) inbox.open();
  if (blocks > 1) cluster::arrive_with_inboxes();
  Choice best = warp_best(own_largest(logits, first));
  if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = {best.key, best.place};
  if (blocks > 1) cluster::wait();
  __syncthreads();
  if (threadIdx.x >= kWarpSize) return;

  const auto best_of = [](const uint2* choices, uint32_t count) {
    const uint2 mine = choices[threadIdx.x & (count - 1)];
    return warp_best({mine.x, mine.y});
  };
  best = best_of(of_warps, (1U << arguments.thread_bits) / kWarpSize);
  if (blocks > 1) {
    if (threadIdx.x == 0) inbox.store(0, of_blocks + rank, uint2{best.key, best.place});
    if (rank != 0) return;
    if (threadIdx.x == 0) inbox.expect(blocks * sizeof(uint2));
    inbox.wait();
    best = best_of(of_blocks, blocks);
  }
  if (threadIdx.x == 0) *row_start<int32_t>(arguments.out, {row, 0}) = token_of(best);
}

template <class Row>
void run_rows(const SampleProblem& problem, const Launch& launch) {
  const RowShape& shape = problem.shape;
  const int64_t multiprocessors = launch.tuning().multiprocessors;
  allow_large_clusters<greedy_kernel<Row>>(launch.device);
  const int64_t batches = ceil_div(shape.width, Row::kPacks * Row::kSize * kBlock);
  int wanted = 1;
  while (wanted < Team::kMostBlocks && wanted < batches &&
         shape.count * wanted * (wanted < 8 ? 2 : 4) <= multiprocessors)
    wanted *= 2;
  launch_in_clusters(greedy_kernel<Row>, wanted, launch, [&](int cluster) {
    const int64_t blocks = shape.count * cluster;
    // Alone on its multiprocessor with a long share, a block needs more loads in flight.
    const bool is_alone = blocks <= multiprocessors && cluster <= 2 && batches > 2 * cluster;
    const uint32_t thread_bits = is_alone ? kBlockBits + 1 : kBlockBits;
    return Plan<Arguments>{
        {blocks, dim3(1U << thread_bits), cluster},
        {LogitRows(problem), uint32_t(log2_ceil(cluster)), thread_bits,
         Overlap(launch, blocks, kBlock),
         CacheHint::for_last_use(shape.count * shape.width / Row::kSize, launch), problem.out}};
  });
}

}  // namespace

void run_greedy(const SampleProblem& problem, const Launch& launch) {
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    if (LogitRows::are_plain(problem)) return run_rows<Logits<T, true, CacheHint>>(problem, launch);
    run_rows<Logits<T, false, CacheHint>>(problem, launch);
  });
}

}  // namespace common_ops::gpu::sampling
