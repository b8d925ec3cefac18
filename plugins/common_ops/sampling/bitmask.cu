// Masks logits in place. A warp takes 32 words of the mask, and only writes.
#include "gpu/indices.cuh"
#include "gpu/launch.cuh"
#include "gpu/pack.cuh"
#include "sampling/problems.hpp"

namespace common_ops::gpu {
namespace {

constexpr int kWarpColumns = kWarpSize * 32;

struct Arguments {
  Overlap overlap;
  Divider<int64_t> spans;  // of a row
  int64_t span_count;
  uint32_t minus_infinity;
  MaskProblem problem;
};

template <class Bits>
__global__ void bitmask_kernel(const Arguments arguments) {
  const MaskProblem& problem = arguments.problem;
  const int64_t number = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (number >= arguments.span_count) return;
  const RowIndex span = arguments.spans.split(number);
  const int64_t first = span.inner * kWarpColumns;
  const uint32_t columns = min(problem.shape.width - first, int64_t{kWarpColumns});
  arguments.overlap.await_earlier_kernels();

  const int64_t row =
      problem.indices.data != nullptr ? integer_of(problem.indices, span.outer) : span.outer;
  stop_if(row >= problem.rows, "each of 'indices' is below the rows of 'logits' and 'bitmask'");
  if (!is_within(row, problem.rows)) return;
  const uint32_t* words = row_start<uint32_t>(problem.bitmask, {row, 0}) + first / 32;
  const uint32_t mine = threadIdx.x * 32 < columns ? words[threadIdx.x] : ~0U;
  Bits* logits = row_start<Bits>(problem.logits, {row, 0}) + first + threadIdx.x;
#pragma unroll 8
  for (uint32_t word = 0; word < kWarpSize; ++word) {
    const bool allowed = (__shfl_sync(kWholeWarp, mine, word) >> threadIdx.x & 1) != 0;
    if (!allowed && word * 32 + threadIdx.x < columns) logits[word * 32] = arguments.minus_infinity;
  }
}

}  // namespace

void run(const MaskProblem& problem, const Launch& launch) {
  constexpr int kWarps = 4;
  const int64_t spans = ceil_div(problem.shape.width, kWarpColumns);
  const int64_t count = problem.shape.count * spans;
  launch_kernel(
      problem.dtype == Dtype::kFloat32 ? bitmask_kernel<uint32_t> : bitmask_kernel<uint16_t>,
      Grid{ceil_div(count, kWarps), dim3(kWarpSize, kWarps)}, launch,
      Arguments{Overlap(launch), Divider<int64_t>(spans), count, minus_infinity_bits(problem.dtype),
                problem});
}

}  // namespace common_ops::gpu
