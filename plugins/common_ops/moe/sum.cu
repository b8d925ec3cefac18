// Sums each token's results over its experts, kSize columns to a thread.
#include "gpu/launch.cuh"
#include "gpu/pack.cuh"
#include "moe/problems.hpp"

namespace common_ops::gpu {
namespace {

constexpr int kBlock = 128;

// Index is 32 bits wide for the usual layouts.
template <class Index>
struct Arguments {
  const void* input;
  void* out;
  Index input_stride;
  Index term_stride;
  Index out_stride;
  Index width;
  Index terms;
  Overlap overlap;
  float factor;
  Index tokens;
};

template <class T, class Index, int kSize>
__device__ void sum_columns(const Arguments<Index>& arguments, int64_t token, Index column) {
  constexpr int kAtOnce = 8;  // loads in flight
  const T* input = static_cast<const T*>(arguments.input) + token * arguments.input_stride + column;
  const int64_t stride = arguments.term_stride;
#pragma unroll
  for (int i = 0; i < kAtOnce; ++i) {
    if (arguments.overlap.should_prefetch() && i < arguments.terms)
      variant::prefetch(input + i * stride);
  }
  arguments.overlap.await_earlier_kernels();

  float sums[kSize] = {};
  Index left = arguments.terms;
#pragma unroll 1
  do {
    Pack<T, kSize> packs[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (i < left) packs[i].load(input + i * stride);
    }
#pragma unroll
    for (const auto& pack : packs) {
#pragma unroll
      for (int i = 0; i < kSize; ++i) sums[i] += pack[i];
    }
    input += kAtOnce * stride;
    left -= kAtOnce;
  } while (left > 0);
#pragma unroll
  for (float& sum : sums) sum *= arguments.factor;
  Pack<T, kSize>::rounded(sums).store(static_cast<T*>(arguments.out) +
                                      token * arguments.out_stride + column);
}

template <class T, int kSize>
__global__ void __launch_bounds__(kBlock, 8) sum_kernel(const Arguments<int32_t> arguments) {
  const int32_t column = (blockIdx.y * kBlock + threadIdx.x) * kSize;
  if (column < arguments.width)
    sum_columns<T, int32_t, kSize>(arguments, int32_t(block_from_end()), column);
}

// Serves any layout, an element at a time.
template <class T>
__global__ void any_sum_kernel(const Arguments<int64_t> arguments) {
  const int64_t number = int64_t{blockIdx.x} * kBlock + threadIdx.x;
  if (number >= arguments.tokens * arguments.width) return;
  sum_columns<T, int64_t, 1>(arguments, number / arguments.width, number % arguments.width);
}

template <class Index>
Arguments<Index> arguments_of(const SumProblem& problem, Overlap overlap) {
  return {problem.input.data,
          problem.out.data,
          Index(problem.input.outer_stride),
          Index(problem.term_stride),
          Index(problem.out.outer_stride),
          Index(problem.shape.width),
          Index(problem.terms),
          overlap,
          problem.factor,
          Index(problem.shape.count)};
}

}  // namespace

void run(const SumProblem& problem, const Launch& launch) {
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    constexpr int kSize = kPackSize<T>;
    const RowShape& shape = problem.shape;
    const auto is_plain = [](const Rows& rows) {
      return rows_aligned(rows, sizeof(T), kSize) && has_narrow_stride(rows);
    };
    if ((shape.width | problem.term_stride) % kSize != 0 || !is_plain(problem.input) ||
        !is_plain(problem.out) ||
        !fits_narrow_index(shape.count | problem.terms | abs(problem.term_stride)) ||
        shape.width > kMostBlocksY * kBlock) {
      return launch_kernel(any_sum_kernel<T>,
                           Grid{ceil_div(shape.count * shape.width, kBlock), dim3(kBlock)}, launch,
                           arguments_of<int64_t>(problem, Overlap(launch, kBlock)));
    }
    const int64_t token_packs = shape.width / kSize * max(problem.terms, int64_t{1});
    const auto start = [&](auto kernel, int size) {
      launch_kernel(
          kernel,
          Grid{shape.count, dim3(kBlock), 1, 0, unsigned(ceil_div(shape.width, size * kBlock))},
          launch,
          arguments_of<int32_t>(problem,
                                Overlap(launch, min(ceil_div(token_packs, 2), int64_t{1} << 30))));
    };
    if constexpr (variant::kHasExtraKernels) {
      if (variant::is_light(shape.count * token_packs, launch.device.multiprocessors))
        return start(sum_kernel<T, kSize / 4>, kSize / 4);
    }
    start(sum_kernel<T, kSize>, kSize);
  });
}

}  // namespace common_ops::gpu
