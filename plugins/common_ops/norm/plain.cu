// The norms and quantisations of a model's usual rows, with no branch on the way. A row has a
// block, or a part of a warp.
#include "norm/pipeline.cuh"

namespace common_ops::gpu::norm {
namespace {

// Each 64 bytes of arguments that a launch of a few rows reads cost it about 3%.
struct Arguments {
  RowsFromEnd input;
  RowsFromEnd residual;
  RowsFromEnd out;
  const void* weight;
  uint32_t width;
  uint32_t rows;
  Overlap overlap;
  CacheHint input_hint;
  CacheHint lasting_hint;  // for the weight and the residual
  float weight_offset;
  float inverse_width;
  float eps;
  uint32_t block_rows;
  UsualCoding scales;  // from the last row
};

// For a block of `threads`, which are at most kWarps warps.
template <class P, int kWarps>
__device__ Totals reduce_block(Totals totals, uint32_t threads) {
  if constexpr (P::kNorm) totals.squares = lanes_sum(totals.squares, kWarpSize);
  // Magnitudes are ordered as their bits are.
  if constexpr (P::kQuantize) totals.largest = float_from(warp_max(bits_of(totals.largest)));
  __shared__ __align__(16) float squares[kWarps];
  __shared__ __align__(16) float largest[kWarps];
  const auto publish = [&](bool wanted, uint32_t warp, Totals value) {
    if (P::kNorm && wanted) squares[warp] = value.squares;
    if (P::kQuantize && wanted) largest[warp] = value.largest;
  };
  publish(threadIdx.x < kWarps && threadIdx.x * kWarpSize >= threads, threadIdx.x, {});
  publish(threadIdx.x % kWarpSize == 0, threadIdx.x / kWarpSize, totals);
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

constexpr int largest_block(int row_threads) { return row_threads > kWarpSize ? row_threads : 512; }

// A row has kThreads threads, or if that is more than a warp, at most as many.
template <class P, int kThreads, int kPacks>
__global__ void __launch_bounds__(largest_block(kThreads),
                                  resident_blocks(largest_block(kThreads),
                                                  P::kAdd || kPacks > 2 ? 1024 : 1536))
    plain_kernel(const Arguments arguments) {
  using In = typename P::In;
  using Out = typename P::Out;
  constexpr bool kInPlace = P::kAdd && std::is_same_v<In, Out>;
  constexpr bool kNarrow = kThreads <= kWarpSize;
  const int32_t number = kNarrow ? blockIdx.x * arguments.block_rows + threadIdx.y : blockIdx.x;
  const bool has_row = !kNarrow || number < arguments.rows;
  const uint32_t first = threadIdx.x * kPackSize<In>;
  const GroupCoding coding = arguments.scales;
  In* input = arguments.input.at<In>(number, first);
  // From this thread's first column on.
  const Row<P> row{true,
                   input,
                   P::kAdd ? arguments.residual.at<In>(number, first) : nullptr,
                   static_cast<const In*>(arguments.weight) + first,
                   kInPlace ? reinterpret_cast<Out*>(input) : arguments.out.at<Out>(number, first),
                   row_start<float>(coding.scales, {number, 0}),
                   {number, 0}};
  Piece<P, kPackSize<In>> pieces[kPacks];
  const auto for_each = [&](auto step) {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const uint32_t column = i * (kNarrow ? kThreads : blockDim.x) * kPackSize<In>;
      // The launch leaves no more than half of the block's packs empty.
      step(pieces[i], column, has_row && (2 * i + 2 <= kPacks || first + column < arguments.width));
    }
  };

  const bool prefetches = arguments.overlap.should_prefetch();
  for_each([&](auto&, uint32_t column, bool exists) {
    if (prefetches && exists) gpu::prefetch(row.input + column);
    if (prefetches && exists && P::kAdd) gpu::prefetch(row.residual + column);
  });
  if constexpr (P::kNorm) arguments.overlap.await_weights();
  for_each([&](auto& piece, uint32_t column, bool exists) {
    if (exists && P::kNorm) piece.weights[0].load(row.weight + column, arguments.lasting_hint);
  });
  // Short rows, and those that are written in place, gain more from the next kernel's early start.
  if constexpr (kThreads * kPacks <= 128 || kInPlace) {
    arguments.overlap.await_earlier_kernels();
  } else {
    arguments.overlap.await_earlier_kernels_and_hold_next();
  }

  for_each([&](auto& piece, uint32_t column, bool exists) {
    if (exists) piece.input.load(row.input + column, arguments.input_hint);
    if (exists && P::kAdd) piece.residual.load(row.residual + column, arguments.lasting_hint);
  });
  Totals totals;
  for_each([&](auto& piece, uint32_t column, bool exists) {
    piece.add();
    if (exists && P::kAdd)
      arguments.lasting_hint.store(row.residual + column, Pack<In>::rounded(piece.values).words.at);
    Totals own;
    piece.weigh(arguments.weight_offset, own);
    totals = &piece == pieces ? own : combine<P>(totals, own);
  });
  if constexpr (kNarrow) {
    totals.squares = lanes_sum(totals.squares, kThreads);
  } else {
    totals = reduce_block<P, kThreads / kWarpSize>(totals, blockDim.x);
  }
  arguments.overlap.start_next();
  const Factors factors = factors_of(row, totals, arguments.inverse_width, arguments.eps);
  for_each([&](auto& piece, uint32_t column, bool exists) {
    if constexpr (P::kGroups) {
      piece.store_groups(coding, row, row.out + column, first + column, exists, factors);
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
    return rows_aligned(rows, bytes, kSize) && has_narrow_stride(rows, bytes);
  };
  constexpr bool kHasNarrow = !P::kQuantize && !P::kGroups;
  const int64_t packs = shape.width / kSize;
  if (shape.width % kSize != 0 || packs <= (kHasNarrow ? 8 : 64) || packs > 1024 ||
      shape.inner_count != 1 || !fits_narrow_index(shape.count) || !is_plain(problem.input, 2) ||
      !is_plain(problem.residual, 2) || !is_plain(problem.out, sizeof(typename P::Out)) ||
      !has_narrow_stride(problem.scales) ||
      reinterpret_cast<uintptr_t>(problem.weight.data) % kPackBytes != 0 ||
      (P::kNorm && problem.weight.dtype != problem.dtype) ||
      (P::kGroups && !UsualCoding::serves(problem.groups))) {
    return false;
  }
  GroupCoding scales = problem.groups;
  if (!P::kGroups) scales.scales = problem.scales;
  scales.scales = {
      static_cast<float*>(scales.scales.data) + (shape.count - 1) * scales.scales.outer_stride,
      -scales.scales.outer_stride};
  const auto start = [&](auto kernel, int threads, int packs_each) {
    const int rows = threads > kWarpSize
                         ? 1
                         : launch.tuning().norm_block(shape.count * threads, packs_each) / threads;
    const int64_t blocks = ceil_div(shape.count, rows);
    launch_kernel(kernel, Grid{blocks, dim3(threads, rows)}, launch,
                  Arguments{{problem.input, shape.count, 2},
                            {problem.residual, shape.count, 2},
                            {problem.out, shape.count, sizeof(typename P::Out)},
                            problem.weight.data,
                            uint32_t(shape.width),
                            uint32_t(shape.count),
                            Overlap(launch, blocks, (P::kAdd ? 2 : 1) * packs * rows),
                            CacheHint::for_last_use(P::kAdd ? 0 : shape.count * packs, launch),
                            CacheHint::for_every_layer(shape.count * packs, launch),
                            problem.weight_offset,
                            1.0F / shape.width,
                            problem.eps,
                            uint32_t(rows),
                            UsualCoding(scales)});
    return true;
  };
  if constexpr (kHasNarrow) {
    if (packs <= 16) return start(plain_kernel<P, 16, 1>, 16, 1);
    if (packs <= 32) return start(plain_kernel<P, 32, 1>, 32, 1);
    // With half the threads, many rows leave room for the next kernel to start.
    constexpr int kFewThreads = P::kAdd ? 16 : 32;
    if (packs > 2 * kFewThreads && packs <= 4 * kFewThreads &&
        !launch.tuning().is_light(shape.count * packs))
      return start(plain_kernel<P, kFewThreads, 4>, kFewThreads, 4);
    if (packs <= 64) return start(plain_kernel<P, 32, 2>, 32, 2);
  }
  const int threads = ceil_div(packs, 2 * kWarpSize) * kWarpSize;
  if (packs <= 128)
    return start(plain_kernel<P, 128, 1>, ceil_div(packs, kWarpSize) * kWarpSize, 1);
  if (packs <= 256) return start(plain_kernel<P, 128, 2>, threads, 2);
  if (packs <= 512) return start(plain_kernel<P, 256, 2>, threads, 2);
  return start(plain_kernel<P, 512, 2>, threads, 2);
}

}  // namespace

bool try_run_plain(const NormProblem& problem, const Launch& launch) {
  bool ran = false;
  with_pipeline(problem, [&](auto pipeline) {
    using P = decltype(pipeline);
    if constexpr (sizeof(typename P::In) == 2) ran = try_run<P>(problem, launch);
  });
  return ran;
}

}  // namespace common_ops::gpu::norm
