// The norms and quantisations of a model's usual rows, a block to a row, with no branch on the way.
#include "norm/pipeline.cuh"

namespace common_ops::gpu::norm {
namespace {

struct Arguments {
  void* input;
  void* residual;
  const void* weight;
  int32_t input_stride;
  int32_t residual_stride;
  uint32_t width;
  Overlap overlap;
  float weight_offset;
  float inverse_width;

  float eps;
  int32_t out_stride;
  void* out;
  UsualCoding scales;
};

template <class P, int kWarps>
__device__ Totals reduce_block(Totals totals) {
  if constexpr (P::kNorm) totals.squares = lanes_sum(totals.squares, kWarpSize);
  // Magnitudes are ordered as their bits are.
  if constexpr (P::kQuantize) totals.largest = float_from(warp_max(bits_of(totals.largest)));
  __shared__ __align__(16) float squares[kWarps];
  __shared__ __align__(16) float largest[kWarps];
  if constexpr (P::kNorm) {
    if (threadIdx.x % kWarpSize == 0) squares[threadIdx.x / kWarpSize] = totals.squares;
  }
  if constexpr (P::kQuantize) {
    if (threadIdx.x % kWarpSize == 0) largest[threadIdx.x / kWarpSize] = totals.largest;
  }
  __syncthreads();
  Totals of_warps[kWarps];
#pragma unroll
  for (int i = 0; i < kWarps; ++i) {
    if constexpr (P::kNorm) of_warps[i].squares = squares[i];
    if constexpr (P::kQuantize) of_warps[i].largest = largest[i];
  }
#pragma unroll
  for (int i = kWarps - 1; i > 0; --i) {
    of_warps[i & (i - 1)] = combine<P>(of_warps[i & (i - 1)], of_warps[i]);
  }
  return of_warps[0];
}

template <class P, int kThreads, int kPacks>
__global__ void __launch_bounds__(kThreads, (P::kAdd ? 1024 : 1536) / kThreads)
    plain_kernel(const Arguments arguments) {
  using In = typename P::In;
  const int64_t number = int32_t(block_from_end());
  const GroupCoding coding = arguments.scales;
  const Row<P> row{true,
                   static_cast<In*>(arguments.input) + number * arguments.input_stride,
                   static_cast<In*>(arguments.residual) + number * arguments.residual_stride,
                   static_cast<const In*>(arguments.weight),
                   static_cast<typename P::Out*>(arguments.out) + number * arguments.out_stride,
                   row_start<float>(coding.scales, {number, 0}),
                   {number, 0}};
  Piece<P, kPackSize<In>> pieces[kPacks];
  const auto for_each = [&](auto step) {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const uint32_t column = (threadIdx.x + i * kThreads) * kPackSize<In>;
      // The launch leaves no more than half of the block's packs empty.
      step(pieces[i], column, 2 * i + 2 <= kPacks || column < arguments.width);
    }
  };

  for_each([&](auto&, uint32_t column, bool exists) {
    if (!exists || !arguments.overlap.should_prefetch()) return;
    variant::prefetch(row.input + column);
    if (P::kAdd) variant::prefetch(row.residual + column);
  });
  if constexpr (P::kNorm) arguments.overlap.await_weights();
  for_each([&](auto& piece, uint32_t column, bool exists) {
    if (exists) piece.template load_weight<true>(row, column);
  });
  arguments.overlap.await_earlier_kernels(!has_few_rows());

  for_each([&](auto& piece, uint32_t column, bool exists) {
    if (exists) piece.load(row, column);
  });
  Totals totals;
  for_each([&](auto& piece, uint32_t column, bool exists) {
    piece.add();
    if (exists) piece.store_residual(row, column);
    Totals own;
    piece.weigh(arguments.weight_offset, own);
    totals = &piece == pieces ? own : combine<P>(totals, own);
  });
  totals = reduce_block<P, kThreads / kWarpSize>(totals);
  arguments.overlap.start_next(true);
  const Factors factors = factors_of(row, totals, arguments.inverse_width, arguments.eps);
  for_each([&](auto& piece, uint32_t column, bool exists) {
    if constexpr (P::kGroups) {
      piece.store_groups(coding, row, column, exists, factors);
    } else if (exists) {
      piece.store(row, column, factors);
    }
  });
}

template <class P>
bool try_run(const NormProblem& problem, const Launch& launch) {
  constexpr int kSize = kPackSize<typename P::In>;
  const RowShape& shape = problem.shape;
  const auto is_plain = [](const Rows& rows, int bytes) {
    return rows_aligned(rows, bytes, kSize) && has_narrow_stride(rows);
  };
  const int64_t packs = shape.width / kSize;
  if (shape.width % kSize != 0 || packs <= 64 || packs > 1024 || shape.inner_count != 1 ||
      !fits_narrow_index(shape.count) || !is_plain(problem.input, 2) ||
      !is_plain(problem.residual, 2) || !is_plain(problem.out, sizeof(typename P::Out)) ||
      !has_narrow_stride(problem.scales) ||
      reinterpret_cast<uintptr_t>(problem.weight.data) % kPackBytes != 0 ||
      (P::kNorm && problem.weight.dtype != problem.dtype) ||
      (P::kGroups && !UsualCoding::serves(problem.groups))) {
    return false;
  }
  GroupCoding scales = problem.groups;
  if (!P::kGroups) scales.scales = problem.scales;
  // Prefetching a small part of many rows gains nothing.
  const int budget = launch.device.multiprocessors * variant::kPrefetchPacksPerSm;
  const Overlap overlap(launch, shape.count * packs <= 4 * budget ? packs : budget);
  const Arguments arguments{problem.input.data,
                            problem.residual.data,
                            problem.weight.data,
                            int32_t(problem.input.outer_stride),
                            int32_t(problem.residual.outer_stride),
                            uint32_t(shape.width),
                            overlap,
                            problem.weight_offset,
                            1.0F / shape.width,
                            problem.eps,
                            int32_t(problem.out.outer_stride),
                            problem.out.data,
                            UsualCoding(scales)};
  const auto start = [&](auto kernel, int threads) {
    launch_kernel(kernel, Grid{shape.count, dim3(threads)}, launch, arguments);
  };
  if (packs <= 128) {
    start(plain_kernel<P, 128, 1>, 128);
  } else if (packs <= 256) {
    start(plain_kernel<P, 128, 2>, 128);
  } else if (packs <= 512) {
    start(plain_kernel<P, 256, 2>, 256);
  } else {
    start(plain_kernel<P, 512, 2>, 512);
  }
  return true;
}

}  // namespace

bool try_run_plain(const NormProblem& problem, const Launch& launch) {
  bool ran = false;
  with_pipeline(problem, [&](auto pipeline) {
    using P = decltype(pipeline);
    if constexpr (variant::kHasExtraKernels && sizeof(typename P::In) == 2)
      ran = try_run<P>(problem, launch);
  });
  return ran;
}

}  // namespace common_ops::gpu::norm
