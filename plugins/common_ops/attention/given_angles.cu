// The rotation with given cosines and sines, on a flat grid. A thread rotates kPairs pairs.
#include "attention/problems.hpp"
#include "gpu/launch.cuh"
#include "gpu/pack.cuh"

namespace common_ops::gpu {
namespace {

struct Arguments {
  FlatNumbers<int64_t> numbers;
  Overlap overlap;
  Divider<int64_t> slots;  // of a head
  Divider<int64_t> heads;  // of a token, the query's and then the key's
  Divider<int64_t> tokens;
  GivenAnglesProblem problem;
};

template <class T, int kPairs>
__global__ void given_angles_kernel(const __grid_constant__ Arguments arguments) {
  const GivenAnglesProblem& problem = arguments.problem;
  const int64_t number = arguments.numbers.mine();
  if (!arguments.numbers.has(number)) return;
  const RowIndex slot = arguments.slots.split(number);
  const RowIndex head = arguments.heads.split(slot.outer);
  const RowIndex token = arguments.tokens.split(head.outer);
  const bool is_key = head.inner >= problem.inputs[0].count;
  const int64_t column = slot.inner * kPairs;
  const int64_t half = problem.shape.width / 2;
  const auto start_in = [&](const Heads& heads) {
    const int64_t index = head.inner - (is_key ? problem.inputs[0].count : 0);
    return row_start<T>(heads.tokens, token) + index * heads.stride + column;
  };
  const T* input = start_in(problem.inputs[is_key]);
  T* out = start_in(problem.outputs[is_key]);
  arguments.overlap.await_earlier_kernels();

  Pack<T, kPairs> values[2];
  Pack<T, kPairs> cos[2];
  Pack<T, kPairs> sin[2];
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    values[side].load(input + side * half);
    cos[side].load(row_start<T>(problem.cos, token) + column + side * half);
    sin[side].load(row_start<T>(problem.sin, token) + column + side * half);
  }
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    float sums[kPairs];
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const float partner = side == 0 ? -values[1][i] : values[0][i];
      const auto products = Pack<T, 2>::rounded(
          {__fmul_rn(values[side][i], cos[side][i]), __fmul_rn(partner, sin[side][i])});
      sums[i] = __fadd_rn(products[0], products[1]);
    }
    Pack<T, kPairs>::rounded(sums).store(out + side * half);
  }
}

}  // namespace

void run(const GivenAnglesProblem& problem, const Launch& launch) {
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    constexpr int kSize = kPackSize<T>;
    const int64_t pairs = problem.shape.width / 2;
    bool in_packs = pairs % kSize == 0 && rows_aligned(problem.cos, sizeof(T), kSize) &&
                    rows_aligned(problem.sin, sizeof(T), kSize);
    for (const Heads& heads :
         {problem.inputs[0], problem.inputs[1], problem.outputs[0], problem.outputs[1]}) {
      in_packs &= rows_aligned(heads.tokens, sizeof(T), kSize) && heads.stride % kSize == 0;
    }
    const int64_t slots = in_packs ? pairs / kSize : pairs;
    const int64_t heads = problem.inputs[0].count + problem.inputs[1].count;
    const int64_t count = problem.shape.count * heads * slots;
    const int block = launch.tuning().flat_block(count, false);
    launch_kernel(
        in_packs ? given_angles_kernel<T, kSize> : given_angles_kernel<T, 1>,
        Grid{ceil_div(count, block), dim3(block)}, launch,
        Arguments{FlatNumbers<int64_t>(count, block), Overlap(launch), Divider<int64_t>(slots),
                  Divider<int64_t>(heads), Divider<int64_t>(problem.shape.inner_count), problem});
  });
}

}  // namespace common_ops::gpu
