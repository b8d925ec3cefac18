// The norms and the quantisation. A row belongs to blockDim.x threads: a power of two up to a warp,
// or whole warps. A block has blockDim.y rows.
#include <type_traits>

#include "gpu/launch.cuh"
#include "gpu/pack.cuh"
#include "variant_math.cuh"

namespace common_ops::gpu {
namespace {

constexpr int kMostPacks = 4;     // in a thread
constexpr int kMostWideRows = 4;  // in a block, of rows that have several warps

template <class Element, bool kAddStep, bool kNormStep, bool kQuantizeStep>
struct Pipeline {
  using In = Element;
  using Out = std::conditional_t<kQuantizeStep, Float8, Element>;
  static constexpr bool kAdd = kAddStep;
  static constexpr bool kNorm = kNormStep;
  static constexpr bool kQuantize = kQuantizeStep;
};

template <class Index>
struct Arguments {
  Divider<Index> rows;
  Overlap overlap;
  float inverse_width;
  bool in_phase;  // all tensors' rows start equally far from a pack boundary
  NormProblem problem;
};

struct Totals {
  float squares = 0;
  float largest = 0;  // of the weighted magnitudes
};

// A result is value * norm, and its fp8 code value * norm * quantize + zero.
struct Factors {
  float norm = 1;
  float quantize = 1;
  float zero = 0;
};

template <class P>
struct Row {
  using In = typename P::In;
  bool exists;
  const In* input;
  In* residual;
  const In* weight;
  typename P::Out* out;
  float* scale;

  template <class Index>
  __device__ explicit Row(const Arguments<Index>& arguments) {
    const NormProblem& problem = arguments.problem;
    const Index number = Index{blockIdx.x} * blockDim.y + threadIdx.y;
    const auto index = arguments.rows.split(number);
    exists = number < static_cast<Index>(problem.shape.count);
    input = pinned(row_start<In>(problem.input, index));
    out = pinned(row_start<typename P::Out>(problem.out, index));
    if constexpr (P::kAdd) residual = pinned(row_start<In>(problem.residual, index));
    if constexpr (P::kNorm) weight = pinned(static_cast<const In*>(problem.weight));
    if constexpr (P::kQuantize) scale = pinned(row_start<float>(problem.scales, index));
  }
};

// kCount neighbouring columns of a row on their way through the pipeline. One that was never
// loaded adds nothing to the totals.
template <class P, int kCount>
struct Piece {
  using InPack = Pack<typename P::In, kCount>;
  InPack input;
  InPack residual;
  InPack weight;
  float values[kCount];

  __device__ void load(const Row<P>& row, int64_t column) {
    input.load(row.input + column);
    if constexpr (P::kAdd) residual.load(row.residual + column);
  }

  template <bool kAligned>
  __device__ void load_weight(const Row<P>& row, int64_t column) {
    if constexpr (P::kNorm) weight.template load<kAligned>(row.weight + column);
  }

  __device__ void add() {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = P::kAdd ? input[i] + residual[i] : input[i];
  }

  __device__ void store_residual(const Row<P>& row, int64_t column) const {
    if constexpr (P::kAdd) InPack::rounded(values).store(row.residual + column);
  }

  // Weighting before the reduction lets one reduction find both totals.
  __device__ void weigh(float weight_offset, Totals& totals) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if constexpr (P::kNorm) {
        totals.squares = fmaf(values[i], values[i], totals.squares);
        values[i] *= weight[i] + weight_offset;
      }
      if constexpr (P::kQuantize) totals.largest = fmaxf(totals.largest, fabsf(values[i]));
    }
  }

  __device__ void store(const Row<P>& row, int64_t column, const Factors& factors) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if constexpr (P::kNorm) values[i] *= factors.norm;
      if constexpr (P::kQuantize) values[i] = fmaf(values[i], factors.quantize, factors.zero);
    }
    Pack<typename P::Out, kCount>::rounded(values).store(row.out + column);
  }
};

template <class P>
__device__ Totals combine(Totals a, Totals b) {
  return {P::kNorm ? a.squares + b.squares : 0, P::kQuantize ? fmaxf(a.largest, b.largest) : 0};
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

// Reduces the totals over the row, and stores its scale.
template <bool kFitsWarp, class P, class Index>
__device__ Factors finish_totals(const Arguments<Index>& arguments, const Row<P>& row,
                                 Totals totals) {
  totals = reduce_row<P, kFitsWarp>(totals);
  Factors factors;
  if constexpr (P::kNorm) {
    factors.norm = variant::rsqrt(totals.squares * arguments.inverse_width + arguments.problem.eps);
  }
  if constexpr (P::kQuantize) {
    // Correctly rounded in every variant, so that all of them give the same codes.
    const float scale = __fdiv_rn(totals.largest * factors.norm, kFloat8Max);
    if (threadIdx.x == 0 && row.exists) *row.scale = scale;
    factors.quantize = scale == 0 ? 0 : fminf(__frcp_rn(scale), kFloatMax);
    factors.zero = scale == 0 ? 0.0F : -0.0F;  // adding -0 changes nothing; +0 clears a sign
  }
  return factors;
}

// Holds the row in registers across the reduction, kPacks packs to a thread. A ragged row starts
// or ends between pack boundaries, and its first threads take one such element at each end.
// With one pack to a thread, a row must fit a warp.
template <class P, int kPacks, bool kRagged>
__global__ void __launch_bounds__(kMaxBlock, 1)
    resident_kernel(const Arguments<uint32_t> arguments) {
  using In = typename P::In;
  constexpr int kSize = kPackSize<In>;
  const Row<P> row(arguments);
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
      variant::prefetch(row.input + column);
      if (P::kAdd) variant::prefetch(row.residual + column);
      if (P::kNorm && blockIdx.x == 0) variant::prefetch(row.weight + column);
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
  const Factors factors = finish_totals<kPacks == 1>(arguments, row, totals);
  for_each_piece([&](auto& piece, unsigned column, bool exists) {
    if (exists) piece.store(row, column, factors);
  });
}

// Serves any row by reading it twice.
template <class P>
__global__ void __launch_bounds__(kMaxBlock) streaming_kernel(const Arguments<int64_t> arguments) {
  using In = typename P::In;
  const Row<P> row(arguments);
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
  const Factors factors = finish_totals<false>(arguments, row, totals);
  for_each_piece([&](auto& piece, int64_t column) {
    piece.store_residual(row, column);
    piece.weigh(arguments.problem.weight_offset, totals);
    piece.store(row, column, factors);
  });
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

using Kernel = void (*)(Arguments<uint32_t>);

// The resident kernel with the fewest packs to a thread, `packs` or more.
template <class P, int kPacks = 1>
Kernel resident_with(int64_t packs, bool aligned) {
  if constexpr (kPacks < kMostPacks) {
    if (packs > kPacks) return resident_with<P, 2 * kPacks>(packs, aligned);
  }
  return aligned ? resident_kernel<P, kPacks, false> : resident_kernel<P, kPacks, true>;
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
                       reinterpret_cast<uintptr_t>(problem.weight) % kPackBytes == 0;

  const int wanted_packs = variant::norm_packs(problem.steps, packs, aligned);
  const auto start = [&](auto kernel, auto index, int threads) {
    using Index = decltype(index);
    const int block =
        variant::norm_block(shape.count * threads, wanted_packs, launch.device.multiprocessors);
    const int rows =
        threads <= kWarpSize ? block / threads : min(max(block / threads, 1), kMostWideRows);
    launch_kernel(kernel, Grid{ceil_div(shape.count, rows), dim3(threads, rows)}, launch,
                  Arguments<Index>{Divider<Index>(shape.inner_count),
                                   Overlap(launch, threads * rows * wanted_packs),
                                   1.0F / (shape.width > 0 ? shape.width : 1), in_phase, problem});
  };
  if (!in_phase || packs > kMaxBlock * kMostPacks || !fits_narrow_index(shape.count)) {
    return start(streaming_kernel<P>, int64_t{}, row_threads(ceil_div(shape.width, kSize)));
  }
  const int64_t wanted = ceil_div(packs, wanted_packs);
  const int threads = row_threads(aligned || wanted > kSize ? wanted : kSize);
  const int64_t least_packs = threads > kWarpSize ? 2 : 1;
  start(resident_with<P>(max(ceil_div(packs, threads), least_packs), aligned), uint32_t{}, threads);
}

}  // namespace

void run(const NormProblem& problem, const Launch& launch) {
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    if (problem.steps == NormSteps::kNorm) {
      run_pipeline<Pipeline<T, false, true, false>>(problem, launch);
    } else if (problem.steps == NormSteps::kAddNorm) {
      run_pipeline<Pipeline<T, true, true, false>>(problem, launch);
    } else if (problem.steps == NormSteps::kQuantize) {
      run_pipeline<Pipeline<T, false, false, true>>(problem, launch);
    } else {
      run_pipeline<Pipeline<T, true, true, true>>(problem, launch);
    }
  });
}

}  // namespace common_ops::gpu
