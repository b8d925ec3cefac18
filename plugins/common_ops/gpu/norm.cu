// The norms and the quantisation. A row belongs to blockDim.x threads: a power of two up to a
// warp, with several rows in a block, or whole warps with one.
#include <type_traits>

#include "launch.cuh"
#include "pack.cuh"
#include "variant_math.cuh"

namespace common_ops::gpu {
namespace {

template <class Element, bool kAddStep, bool kNormStep, bool kQuantizeStep>
struct Pipeline {
  using In = Element;
  using Out = std::conditional_t<kQuantizeStep, Float8, Element>;
  static constexpr bool kAdd = kAddStep;
  static constexpr bool kNorm = kNormStep;
  static constexpr bool kQuantize = kQuantizeStep;
};

struct Arguments {
  NormProblem problem;
  Divider rows;
  float inverse_width;
  unsigned early_blocks;
  bool in_phase;  // all tensors' rows start equally far from a pack boundary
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

  __device__ explicit Row(const Arguments& arguments) {
    const NormProblem& problem = arguments.problem;
    const int64_t number = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
    const RowIndex index = arguments.rows.split(number);
    exists = number < problem.shape.count;
    input = row_start<In>(problem.input, index);
    residual = row_start<In>(problem.residual, index);
    weight = static_cast<const In*>(problem.weight);
    out = row_start<typename P::Out>(problem.out, index);
    scale = row_start<float>(problem.scales, index);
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
    if constexpr (P::kNorm && kAligned) weight.load(row.weight + column);
    if constexpr (P::kNorm && !kAligned) weight.load_unaligned(row.weight + column);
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

template <class P>
__device__ Totals reduce_lanes(Totals totals, int lanes) {
#pragma unroll
  for (int step = kWarpSize / 2; step > 0; step /= 2) {
    Totals other;
    if constexpr (P::kNorm) other.squares = __shfl_xor_sync(kWholeWarp, totals.squares, step);
    if constexpr (P::kQuantize) other.largest = __shfl_xor_sync(kWholeWarp, totals.largest, step);
    if (step < lanes) totals = combine<P>(totals, other);
  }
  return totals;
}

// Every thread of the row gets the same bits.
template <class P>
__device__ Totals reduce_row(Totals totals) {
  totals = reduce_lanes<P>(totals, blockDim.x);
  if (blockDim.x <= kWarpSize) return totals;
  __shared__ float2 of_warp[kMaxBlock / kWarpSize];
  const int lane = threadIdx.x % kWarpSize;
  if (lane == 0) of_warp[threadIdx.x / kWarpSize] = {totals.squares, totals.largest};
  __syncthreads();
  const float2 mine = lane < blockDim.x / kWarpSize ? of_warp[lane] : float2{};
  return reduce_lanes<P>({mine.x, mine.y}, kWarpSize);
}

// Reduces the totals over the row, and stores its scale.
template <class P>
__device__ Factors finish_totals(const Arguments& arguments, const Row<P>& row, Totals totals) {
  totals = reduce_row<P>(totals);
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
template <class P, int kPacks, bool kRagged>
__global__ void __launch_bounds__(kMaxBlock) resident_kernel(const Arguments arguments) {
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

  if (blockIdx.x < arguments.early_blocks) {
    for_each_pack([&](int, unsigned column, bool exists) {
      if (!exists) return;
      variant::prefetch(row.input + column);
      if (P::kAdd) variant::prefetch(row.residual + column);
      if (P::kNorm && blockIdx.x == 0) variant::prefetch(row.weight + column);
    });
  }
  await_earlier_kernels();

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
  const Factors factors = finish_totals(arguments, row, totals);
  for_each_piece([&](auto& piece, unsigned column, bool exists) {
    if (exists) piece.store(row, column, factors);
  });
}

// Serves any row by reading it twice.
template <class P>
__global__ void __launch_bounds__(kMaxBlock) streaming_kernel(const Arguments arguments) {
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

  await_earlier_kernels();
  double squares = 0;  // a thread may add millions of terms
  Totals totals;
  for_each_piece([&](auto& piece, int64_t) {
    totals.squares = 0;
    piece.weigh(arguments.problem.weight_offset, totals);
    squares += totals.squares;
  });
  totals.squares = static_cast<float>(squares);
  const Factors factors = finish_totals(arguments, row, totals);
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

using Kernel = void (*)(Arguments);

// The resident kernel with the fewest packs to a thread, `packs` or more, that this variant has.
template <class P, int kPacks = variant::kMinNormPacks>
Kernel aligned_kernel(int64_t packs) {
  if constexpr (kPacks < variant::kMaxNormPacks) {
    if (packs > kPacks) return aligned_kernel<P, 2 * kPacks>(packs);
  }
  return resident_kernel<P, kPacks, false>;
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

  Kernel kernel = streaming_kernel<P>;
  int threads = row_threads(ceil_div(shape.width, kSize));
  if (in_phase && packs <= kMaxBlock * variant::kMaxNormPacks) {
    const int per_thread =
        aligned ? variant::norm_packs(shape.count, packs, P::kAdd, launch.device.multiprocessors)
                : variant::kMaxNormPacks;
    const int64_t wanted = ceil_div(packs, per_thread);
    threads = row_threads(aligned || wanted > kSize ? wanted : kSize);
    kernel = aligned ? aligned_kernel<P>(ceil_div(packs, threads))
                     : resident_kernel<P, variant::kMaxNormPacks, true>;
  }
  const int rows_per_block = threads <= kWarpSize ? variant::kNarrowNormBlock / threads : 1;
  const Grid grid{ceil_div(shape.count, rows_per_block), dim3(threads, rows_per_block)};
  launch_kernel(
      kernel, grid, launch,
      Arguments{problem, Divider(shape.inner_count), 1.0F / (shape.width > 0 ? shape.width : 1),
                early_blocks(launch, threads * rows_per_block), in_phase});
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
