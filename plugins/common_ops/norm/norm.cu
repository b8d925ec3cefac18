// The norms and the quantisation. A row belongs to blockDim.x threads: a power of two up to a warp,
// or whole warps. A block has blockDim.y rows.
#include "norm/pipeline.cuh"

namespace common_ops::gpu {
namespace {

using namespace norm;

constexpr int kMostPacks = 4;     // in a thread
constexpr int kMostWideRows = 4;  // in a block, of rows that have several warps

template <class Index>
struct Arguments {
  Divider<Index> rows;
  Overlap overlap;
  float inverse_width;
  bool in_phase;  // all tensors' rows start equally far from a pack boundary
  NormProblem problem;
};

template <class P, class Index>
__device__ Row<P> find_row(const Arguments<Index>& arguments) {
  using In = typename P::In;
  const NormProblem& problem = arguments.problem;
  const Index number = Index{blockIdx.x} * blockDim.y + threadIdx.y;
  const auto index = arguments.rows.split(number);
  Row<P> row;
  row.place = {index.outer, index.inner};
  row.exists = number < static_cast<Index>(problem.shape.count);
  row.input = pinned(row_start<In>(problem.input, index));
  row.out = pinned(row_start<typename P::Out>(problem.out, index));
  if constexpr (P::kAdd) row.residual = pinned(row_start<In>(problem.residual, index));
  if constexpr (P::kNorm)
    row.weight = pinned(static_cast<const typename P::Weight*>(problem.weight.data));
  if constexpr (P::kQuantize) row.scale = pinned(row_start<float>(problem.scales, index));
  return row;
}

// Every thread of the row gets the same bits. A row that is known to fit a warp skips the last
// steps if it can, since it has few bytes to spread their cost over.
template <class P, bool kFitsWarp>
__device__ Totals reduce_row(Totals totals) {
#pragma unroll
  for (int step = 1; step < kWarpSize; step *= 2) {
    if (kFitsWarp && step >= kPackSize<typename P::In> && step >= blockDim.x) break;
    Totals other;
    if constexpr (P::kNorm) other.squares = __shfl_xor_sync(kWholeWarp, totals.squares, step);
    if constexpr (P::kQuantize) other.largest = __shfl_xor_sync(kWholeWarp, totals.largest, step);
    if (step < blockDim.x) totals = combine<P>(totals, other);
  }
  if (kFitsWarp || blockDim.x <= kWarpSize) return totals;

  // Each thread then adds up all the warps' totals, a group at a time: quicker than more shuffles.
  constexpr int kGroup = 8;
  __shared__ __align__(16) float squares[kMostWideRows][kMaxBlock / kWarpSize];
  __shared__ __align__(16) float largest[kMostWideRows][kMaxBlock / kWarpSize];
  const unsigned warps = blockDim.x / kWarpSize;
  const auto publish = [&](unsigned warp, Totals value) {
    if constexpr (P::kNorm) squares[threadIdx.y][warp] = value.squares;
    if constexpr (P::kQuantize) largest[threadIdx.y][warp] = value.largest;
  };
  if (threadIdx.x % kWarpSize == 0) publish(threadIdx.x / kWarpSize, totals);
  if (threadIdx.x >= warps && threadIdx.x < kMaxBlock / kWarpSize) publish(threadIdx.x, {});
  __syncthreads();
  const auto group_from = [&](unsigned first) {
    Totals group[kGroup];
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      if constexpr (P::kNorm) group[i].squares = squares[threadIdx.y][first + i];
      if constexpr (P::kQuantize) group[i].largest = largest[threadIdx.y][first + i];
    }
#pragma unroll
    for (int half = kGroup / 2; half > 0; half /= 2) {
#pragma unroll
      for (int i = 0; i < half; ++i) group[i] = combine<P>(group[i], group[i + half]);
    }
    return group[0];
  };
  totals = group_from(0);
#pragma unroll 1
  for (unsigned first = kGroup; first < warps; first += kGroup) {
    totals = combine<P>(totals, group_from(first));
  }
  return totals;
}

// Holds the row in registers across the reduction, kPacks packs to a thread. The first threads of
// a ragged row take one element at each end. With one pack to a thread, a row must fit a warp.
template <class P, int kPacks, bool kRagged>
__global__ void __launch_bounds__(kMaxBlock, 1)
    resident_kernel(const Arguments<uint32_t> arguments) {
  using In = typename P::In;
  constexpr int kSize = kPackSize<In>;
  const Row<P> row = find_row<P>(arguments);
  const unsigned width = row.exists ? arguments.problem.shape.width : 0;
  const RowParts<In, unsigned> parts(kRagged ? row.input : nullptr, width);

  const auto for_each_pack = [&](auto step) {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const unsigned pack = threadIdx.x + i * blockDim.x;
      step(i, parts.head + pack * kSize, pack < parts.packs);
    }
  };
  Piece<P, kSize> packs[kPacks];
  Piece<P, 1> ends[2];
  const auto for_each_piece = [&](auto step) {
    for_each_pack([&](int i, unsigned column, bool exists) { step(packs[i], column, exists); });
    if constexpr (kRagged) {
      step(ends[0], threadIdx.x, threadIdx.x < parts.head);
      step(ends[1], parts.tail_start() + threadIdx.x, threadIdx.x < parts.tail);
    }
  };

  if (arguments.overlap.should_prefetch()) {
    for_each_pack([&](int, unsigned column, bool exists) {
      if (!exists) return;
      gpu::prefetch(row.input + column);
      if (P::kAdd) gpu::prefetch(row.residual + column);
      if (P::kNorm && blockIdx.x == 0) gpu::prefetch(row.weight + column);
    });
  }
  arguments.overlap.await_earlier_kernels();

  for_each_piece([&](auto& piece, unsigned column, bool exists) {
    if (exists) piece.load(row, column);
  });
  for_each_piece([&](auto& piece, unsigned column, bool exists) {
    if (exists) piece.template load_weight<!kRagged>(row, column);
  });
  Totals totals;
  for_each_piece([&](auto& piece, unsigned column, bool exists) {
    piece.add();
    if (exists) piece.store_residual(row, column);
    piece.weigh(arguments.problem.weight_offset, totals);
  });
  const Factors factors = factors_of(row, reduce_row<P, kPacks == 1>(totals),
                                     arguments.inverse_width, arguments.problem.eps);
  for_each_piece([&](auto& piece, unsigned column, bool exists) {
    if constexpr (P::kGroups) {
      piece.store_groups(arguments.problem.groups, row, row.out + column, column, exists, factors);
    } else if (exists) {
      piece.store(row, column, factors);
    }
  });
}

// Serves any row by reading it twice.
template <class P>
__global__ void __launch_bounds__(kMaxBlock) streaming_kernel(const Arguments<int64_t> arguments) {
  using In = typename P::In;
  const Row<P> row = find_row<P>(arguments);
  const int64_t width = row.exists ? arguments.problem.shape.width : 0;
  RowParts<In, uint64_t> parts(row.input, width);
  if (!arguments.in_phase) parts.packs = 0;

  const auto for_each_piece = [&](auto step) {
    const auto visit = [&](auto piece, int64_t column) {
      piece.load(row, column);
      piece.template load_weight<false>(row, column);
      piece.add();
      step(piece, column);
    };
    const int64_t packed = parts.packs * kPackSize<In>;
#pragma unroll 1
    for (int64_t i = threadIdx.x * kPackSize<In>; i < packed; i += blockDim.x * kPackSize<In>) {
      visit(Piece<P, kPackSize<In>>{}, parts.head + i);
    }
#pragma unroll 1
    for (int64_t i = threadIdx.x; i < width - packed; i += blockDim.x) {
      visit(Piece<P, 1>{}, i < parts.head ? i : i + packed);
    }
  };

  arguments.overlap.await_earlier_kernels();
  double squares = 0;  // a thread may add millions of terms
  Totals totals;
  for_each_piece([&](auto& piece, int64_t) {
    totals.squares = 0;
    piece.weigh(arguments.problem.weight_offset, totals);
    squares += totals.squares;
  });
  totals.squares = static_cast<float>(squares);
  const Factors factors =
      factors_of(row, reduce_row<P, false>(totals), arguments.inverse_width, arguments.problem.eps);
  if constexpr (P::kGroups) {
    const GroupCoding& coding = arguments.problem.groups;
    const int64_t groups = row.exists ? coding.group_count : 0;
    for (int64_t group = threadIdx.x / kWarpSize; group < groups; group += blockDim.x / kWarpSize) {
      quantize_in_warp(coding, row.place, group, [&](int64_t column) {
        Piece<P, 1> piece;
        piece.load(row, column);
        piece.template load_weight<false>(row, column);
        piece.add();
        piece.store_residual(row, column);
        piece.weigh(arguments.problem.weight_offset, totals);
        return Pack<In, 1>::rounded({piece.values[0] * factors.norm})[0];
      });
    }
  } else {
    for_each_piece([&](auto& piece, int64_t column) {
      piece.store_residual(row, column);
      piece.weigh(arguments.problem.weight_offset, totals);
      piece.store(row, column, factors);
    });
  }
}

// Whether each row of `a` starts as many elements past a pack boundary as the same row of `b`.
template <class A, class B>
bool same_phase(const Rows& a, const Rows& b) {
  const uintptr_t start_gap = reinterpret_cast<uintptr_t>(a.data) / sizeof(A) -
                              reinterpret_cast<uintptr_t>(b.data) / sizeof(B);
  const int64_t stride_gaps = (a.outer_stride - b.outer_stride) | (a.inner_stride - b.inner_stride);
  return (start_gap | stride_gaps) % kPackSize<A> == 0;
}

// The fewest threads, `wanted` or more, that can share a row.
int row_threads(int64_t wanted) {
  if (wanted >= kMaxBlock) return kMaxBlock;
  if (wanted > kWarpSize) return static_cast<int>(ceil_div(wanted, kWarpSize) * kWarpSize);
  int threads = 1;
  while (threads < wanted) threads *= 2;
  return threads;
}

int packs_for_a_thread(bool adds, bool quantizes, int64_t packs, bool aligned) {
  if (packs <= 32 && !quantizes && (adds || aligned)) return 1;
  // Four packs of two inputs take more registers than a thread has.
  if (adds) return 2;
  // Four keep several long rows on a multiprocessor, and share the cost of a ragged row's ends.
  return packs > 512 || !aligned ? 4 : 2;
}

using Kernel = void (*)(Arguments<uint32_t>);

// Each kernel adds to the build, so the rarer pipelines have only one that is resident.
template <class P>
constexpr bool kHasOneResident = P::kGroups || !std::is_same_v<typename P::Weight, typename P::In>;

// The resident kernel with the fewest packs to a thread, `packs` or more. Null if there is none.
template <class P, int kPacks = 1>
Kernel resident_with(int64_t packs, bool aligned) {
  if constexpr (kHasOneResident<P>) {
    return packs <= 2 && aligned ? resident_kernel<P, 2, false> : nullptr;
  } else if constexpr (kPacks > kMostPacks) {
    return nullptr;
  } else {
    if (packs > kPacks) return resident_with<P, 2 * kPacks>(packs, aligned);
    constexpr int kAlignedPacks = P::kQuantize && kPacks == 1 ? 2 : kPacks;
    if (aligned) return resident_kernel<P, kAlignedPacks, false>;
    // With two inputs, the ends of so long a row find no registers.
    if constexpr (P::kAdd && kPacks == kMostPacks) {
      return nullptr;
    } else {
      return resident_kernel<P, kPacks, true>;
    }
  }
}

template <class P>
void run_pipeline(const NormProblem& problem, const Launch& launch) {
  using In = typename P::In;
  constexpr int kSize = kPackSize<In>;
  const RowShape& shape = problem.shape;
  const int64_t packs = shape.width / kSize;
  const bool in_phase = same_phase<In, typename P::Out>(problem.input, problem.out) &&
                        (!P::kAdd || same_phase<In, In>(problem.input, problem.residual));
  const bool aligned = shape.width % kSize == 0 && rows_aligned(problem.input, sizeof(In), kSize) &&
                       reinterpret_cast<uintptr_t>(problem.weight.data) % kPackBytes == 0;

  const int wanted_packs =
      kHasOneResident<P> ? 2 : packs_for_a_thread(P::kAdd, P::kQuantize, packs, aligned);
  const auto start = [&](auto kernel, auto index, int threads) {
    using Index = decltype(index);
    const int block = launch.tuning().norm_block(shape.count * threads, wanted_packs);
    const int rows =
        threads <= kWarpSize ? block / threads : min(max(block / threads, 1), kMostWideRows);
    launch_kernel(kernel, Grid{ceil_div(shape.count, rows), dim3(threads, rows)}, launch,
                  Arguments<Index>{
                      Divider<Index>(shape.inner_count),
                      Overlap(launch, ceil_div(shape.count, rows), threads * rows * wanted_packs),
                      1.0F / (shape.width > 0 ? shape.width : 1), in_phase, problem});
  };
  const int least_threads = P::kGroups ? kWarpSize : aligned ? 1 : kSize;
  const int threads = row_threads(max(ceil_div(packs, wanted_packs), int64_t{least_threads}));
  const int64_t least_packs = threads > kWarpSize ? 2 : 1;
  const Kernel resident = resident_with<P>(max(ceil_div(packs, threads), least_packs), aligned);
  if (resident != nullptr && in_phase && fits_narrow_index(shape.count) &&
      (!P::kGroups || fits_lanes(problem.groups, kSize))) {
    return start(resident, uint32_t{}, threads);
  }
  start(streaming_kernel<P>, int64_t{},
        row_threads(max(ceil_div(shape.width, kSize), int64_t{least_threads})));
}

}  // namespace

void run(const NormProblem& problem, const Launch& launch) {
  if (try_run_plain(problem, launch)) return;
  with_pipeline(problem, [&](auto pipeline) {
    using P = decltype(pipeline);
    if constexpr (P::kNorm) {
      if (problem.weight.dtype == Dtype::kFloat32)
        return run_pipeline<typename P::WithFloatWeight>(problem, launch);
    }
    run_pipeline<P>(problem, launch);
  });
}

}  // namespace common_ops::gpu
