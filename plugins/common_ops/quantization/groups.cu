// Quantisation by groups, on a flat grid in which a thread has kCount neighbouring values.
#include "quantization/groups.cuh"

namespace common_ops::gpu {
namespace {

// Coding is GroupCoding or UsualCoding.
template <class Coding>
struct Arguments {
  const void* input;
  int32_t input_stride;
  uint32_t width;
  FlatNumbers<uint32_t> numbers;
  Divider<uint32_t> slots;  // of a row
  Overlap overlap;
  CacheHint hint;
  int32_t codes_stride;
  Float8* codes;
  Coding coding;
};

template <class T, int kCount, bool kGated, class Coding>
__global__ void group_kernel(const Arguments<Coding> arguments) {
  const uint32_t number = arguments.numbers.mine();
  const bool exists = arguments.numbers.has(number);
  const auto slot = arguments.slots.split(exists ? number : 0);
  const int64_t row = int32_t(slot.outer);
  const uint32_t column = slot.inner * kCount;
  const T* input = static_cast<const T*>(arguments.input) + row * arguments.input_stride + column;

  arguments.overlap.await_earlier_kernels_and_hold_next();

  float values[kCount];
  load_floats(input, values, arguments.hint);
  if constexpr (kGated) {
    float up[kCount];
    load_floats(input + arguments.width, up, arguments.hint);
#pragma unroll
    for (float& value : values) value = variant::times_sigmoid(value, value);
    round_all<T>(values);
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] *= up[i];
    round_all<T>(values);
  }
  arguments.overlap.start_next();
  const GroupCoding coding = arguments.coding;
  const uint32_t group = column >> (__ffs(coding.group_size) - 1);
  quantize_in_lanes(coding, values, exists, arguments.codes + row * arguments.codes_stride + column,
                    column, scale_address(coding, RowIndex{row, 0}, group), group);
}

struct AnyArguments {
  Overlap overlap;
  GroupQuantProblem problem;
};

// Serves any layout and group size, a warp to a group.
__global__ void any_group_kernel(const AnyArguments arguments) {
  const GroupQuantProblem& problem = arguments.problem;
  const int64_t groups = problem.coding.group_count;
  arguments.overlap.await_earlier_kernels();
  for (int64_t number = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
       number < problem.shape.count * groups; number += int64_t{gridDim.x} * blockDim.y) {
    const RowIndex row = index_of(problem.shape, number / groups);
    const int64_t start = offset_of(problem.input, row);
    quantize_in_warp(problem.coding, row, number % groups, [&](int64_t column) {
      const Dtype dtype = problem.dtype;
      const float x = load_float(problem.input.data, dtype, start + column);
      if (!problem.gated) return x;
      const float up = load_float(problem.input.data, dtype, start + problem.shape.width + column);
      return rounded_to(dtype, rounded_to(dtype, variant::times_sigmoid(x, x)) * up);
    });
  }
}

// Returns false, having done nothing, if the layout does not allow this kernel.
template <class T, int kCount, class Coding>
bool try_run(const GroupQuantProblem& problem, const Launch& launch) {
  const RowShape& shape = problem.shape;
  const int64_t slots = shape.width / kCount;
  const int64_t count = shape.count * slots;
  if (!fits_lanes(problem.coding, kCount) ||
      !rows_aligned(problem.input, sizeof(T), kPackSize<T>) || shape.inner_count != 1 ||
      !has_narrow_stride(problem.input) || !has_narrow_stride(problem.coding.codes) ||
      !fits_narrow_index(count) || !fits_narrow_index(shape.width)) {
    return false;
  }
  const int inputs = problem.gated ? 2 : 1;
  const int block = launch.tuning().flat_block(count, false);
  launch_kernel(
      problem.gated ? group_kernel<T, kCount, true, Coding>
                    : group_kernel<T, kCount, false, Coding>,
      Grid{ceil_div(count, block), dim3(block)}, launch,
      Arguments<Coding>{problem.input.data, int32_t(problem.input.outer_stride),
                        uint32_t(shape.width), FlatNumbers<uint32_t>(count, block),
                        Divider<uint32_t>(slots), Overlap(launch, ceil_div(count, block)),
                        CacheHint::for_last_use(inputs * count * kCount / kPackSize<T>, launch),
                        int32_t(problem.coding.codes.outer_stride),
                        static_cast<Float8*>(problem.coding.codes.data), Coding(problem.coding)});
  return true;
}

}  // namespace

void run(const GroupQuantProblem& problem, const Launch& launch) {
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    const RowShape& shape = problem.shape;
    if constexpr (sizeof(T) == 2) {
      const bool light = launch.tuning().is_light(shape.count * shape.width / kPackSize<T>);
      const auto try_usual = light ? try_run<T, 8, UsualCoding> : try_run<T, 16, UsualCoding>;
      if (UsualCoding::serves(problem.coding) && try_usual(problem, launch)) return;
    }
    if (try_run<T, 16, GroupCoding>(problem, launch)) return;
    constexpr int kWarps = 8;
    const int64_t blocks = ceil_div(shape.count * problem.coding.group_count, kWarps);
    launch_kernel(any_group_kernel, Grid{looping_blocks(blocks, launch), dim3(kWarpSize, kWarps)},
                  launch, AnyArguments{Overlap(launch), problem});
  });
}

}  // namespace common_ops::gpu
