// Sums each token's results over its experts, kSize columns to a thread.
#include "gpu/launch.cuh"
#include "gpu/pack.cuh"
#include "moe/problems.hpp"

namespace common_ops::gpu {
namespace {

constexpr int kBlock = 128;

// Index is 32 bits wide for the usual layouts.
template <class Index>
struct Terms {
  Index count;
  Index stride;
  Index width;
  Overlap overlap;
  float factor;

  Terms(const SumProblem& problem, const Launch& launch)
      : count(problem.terms),
        stride(problem.term_stride),
        width(problem.shape.width),
        overlap(launch),
        factor(problem.factor) {}
};

template <int kSize, class T, class Index>
__device__ void sum_columns(const Terms<Index>& terms, const T* input, T* out) {
  constexpr int kAtOnce = 8;  // loads in flight
  const auto term = [&](Index number) {
    if constexpr (sizeof(Index) == 4) return stepped(input, terms.stride, number * int{sizeof(T)});
    return input + int64_t{number} * terms.stride;
  };
  terms.overlap.await_earlier_kernels();

  float sums[kSize] = {};
  Index left = terms.count;
#pragma unroll 1
  do {
    Pack<T, kSize> packs[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const T* address = term(i);
      if (i < left) packs[i].load(address);
    }
#pragma unroll
    for (const auto& pack : packs) {
#pragma unroll
      for (int i = 0; i < kSize; ++i) sums[i] += pack[i];
    }
    input = term(kAtOnce);
    left -= kAtOnce;
  } while (left > 0);
#pragma unroll
  for (float& sum : sums) sum *= terms.factor;
  Pack<T, kSize>::rounded(sums).store(out);
}

struct Arguments {
  RowsFromEnd input;
  RowsFromEnd out;
  Terms<int32_t> terms;
};

template <class T, int kSize>
__global__ void __launch_bounds__(kBlock, 8) sum_kernel(const Arguments arguments) {
  const int32_t column = (blockIdx.y * kBlock + threadIdx.x) * kSize;
  if (column >= arguments.terms.width) return;
  sum_columns<kSize>(arguments.terms, arguments.input.at<T>(blockIdx.x, column),
                     arguments.out.at<T>(blockIdx.x, column));
}

struct AnyArguments {
  Rows input;
  Rows out;
  int64_t tokens;
  Terms<int64_t> terms;
};

// Serves any layout, an element at a time.
template <class T>
__global__ void any_sum_kernel(const AnyArguments arguments) {
  const int64_t number = int64_t{blockIdx.x} * kBlock + threadIdx.x;
  const int64_t width = arguments.terms.width;
  if (number >= arguments.tokens * width) return;
  const RowIndex token{number / width, 0};
  sum_columns<1>(arguments.terms, row_start<T>(arguments.input, token) + number % width,
                 row_start<T>(arguments.out, token) + number % width);
}

}  // namespace

void run(const SumProblem& problem, const Launch& launch) {
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    constexpr int kSize = kPackSize<T>;
    const RowShape& shape = problem.shape;
    const auto is_plain = [](const Rows& rows) {
      return rows_aligned(rows, sizeof(T), kSize) && has_narrow_stride(rows, sizeof(T));
    };
    if ((shape.width | problem.term_stride) % kSize != 0 || !is_plain(problem.input) ||
        !is_plain(problem.out) ||
        !fits_narrow_index(shape.count | problem.terms | abs(problem.term_stride)) ||
        shape.width > kMostBlocksY * kBlock) {
      return launch_kernel(
          any_sum_kernel<T>, Grid{ceil_div(shape.count * shape.width, kBlock), dim3(kBlock)},
          launch, AnyArguments{problem.input, problem.out, shape.count, {problem, launch}});
    }
    const int64_t token_packs = shape.width / kSize * max(problem.terms, int64_t{1});
    const auto start = [&](auto kernel, int size) {
      launch_kernel(
          kernel,
          Grid{shape.count, dim3(kBlock), 1, 0, unsigned(ceil_div(shape.width, size * kBlock))},
          launch,
          Arguments{{problem.input, shape.count, sizeof(T)},
                    {problem.out, shape.count, sizeof(T)},
                    {problem, launch}});
    };
    if (launch.tuning().is_tiny(shape.count * token_packs))
      return start(sum_kernel<T, kSize / 4>, kSize / 4);
    start(sum_kernel<T, kSize>, kSize);
  });
}

}  // namespace common_ops::gpu
