// Rotary embedding on a flat grid: a thread rotates kPairs pairs of one head.
#include "launch.cuh"
#include "pack.cuh"

namespace common_ops::gpu {
namespace {

struct Arguments {
  RotaryProblem problem;
  int64_t slot_count;
  Divider slots;  // of a head
  Divider heads;  // of a token, the query's and then the key's
  Divider tokens;
  unsigned early_blocks;
};

// Each product is rounded to T before the sum.
template <class T>
__device__ float2 rotate(float x, float y, float cos, float sin) {
  const auto of_x = Pack<T, 2>::rounded({__fmul_rn(x, cos), __fmul_rn(x, sin)});
  const auto of_y = Pack<T, 2>::rounded({__fmul_rn(y, cos), __fmul_rn(y, sin)});
  return {__fsub_rn(of_x[0], of_y[1]), __fadd_rn(of_y[0], of_x[1])};
}

// The pairs are held in two packs: in NeoX style one from each half of the head, otherwise two
// neighbours.
template <class T, int kPairs, bool kNeox>
__global__ void rotary_kernel(const Arguments arguments) {
  const RotaryProblem& problem = arguments.problem;
  const int64_t number = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (number >= arguments.slot_count) return;
  const RowIndex slot = arguments.slots.split(number);
  const RowIndex head = arguments.heads.split(slot.outer);
  const RowIndex token = arguments.tokens.split(head.outer);
  const int64_t key_head = head.inner - problem.query.count;
  T* start = key_head < 0
                 ? row_start<T>(problem.query.tokens, token) + head.inner * problem.query.stride
                 : row_start<T>(problem.key.tokens, token) + key_head * problem.key.stride;
  const int64_t pair = slot.inner * kPairs;
  T* first = start + (kNeox ? pair : 2 * pair);
  T* second = first + (kNeox ? problem.shape.width : kPairs);
  const int64_t* position_address = row_start<int64_t>(problem.positions, token);

  if (blockIdx.x < arguments.early_blocks) {
    variant::prefetch(position_address);
    variant::prefetch(first);
    if (kNeox) variant::prefetch(second);
  }
  await_earlier_kernels();

  const int64_t position = *position_address;
  Pack<T, kPairs> in[2];
  in[0].load(first);
  in[1].load(second);
  // A branch here would hold the loads above back until the position has arrived.
  const bool cached = position >= 0 && position < problem.max_position;
  const T* angles = row_start<T>(problem.cache, {cached ? position : 0, 0}) + pair;
  Pack<T, kPairs> cos;
  Pack<T, kPairs> sin;
  cos.load(angles);
  sin.load(angles + problem.shape.width);

  float out[2][kPairs];
#pragma unroll
  for (int i = 0; i < kPairs; ++i) {
    const int x = kNeox ? i : 2 * i;
    const int y = kNeox ? i + kPairs : 2 * i + 1;
    const float2 rotated =
        rotate<T>(in[x / kPairs][x % kPairs], in[y / kPairs][y % kPairs], cos[i], sin[i]);
    out[x / kPairs][x % kPairs] = rotated.x;
    out[y / kPairs][y % kPairs] = rotated.y;
  }
  (cached ? Pack<T, kPairs>::rounded(out[0]) : in[0]).store(first);
  (cached ? Pack<T, kPairs>::rounded(out[1]) : in[1]).store(second);
}

template <class T>
bool heads_aligned(const Heads& heads, int pairs) {
  return rows_aligned(heads.tokens, sizeof(T), pairs) && heads.stride % pairs == 0;
}

// Takes the widest packs that every pointer and stride allows.
template <class T, int kPairs>
void run_with_pairs(const RotaryProblem& problem, const Launch& launch) {
  if constexpr (kPairs > 1) {
    if (problem.shape.width % kPairs != 0 || !rows_aligned(problem.cache, sizeof(T), kPairs) ||
        !heads_aligned<T>(problem.query, kPairs) || !heads_aligned<T>(problem.key, kPairs)) {
      return run_with_pairs<T, variant::kEveryRotaryWidth ? kPairs / 2 : 1>(problem, launch);
    }
  }
  const int64_t slots = problem.shape.width / kPairs;
  const int64_t heads = problem.query.count + problem.key.count;
  const int64_t slot_count = problem.shape.count * heads * slots;
  const int block = variant::flat_block(slot_count, launch.device.multiprocessors);
  launch_kernel(problem.neox ? rotary_kernel<T, kPairs, true> : rotary_kernel<T, kPairs, false>,
                Grid{ceil_div(slot_count, block), dim3(block)}, launch,
                Arguments{problem, slot_count, Divider(slots), Divider(heads),
                          Divider(problem.shape.inner_count), early_blocks(launch, block)});
}

}  // namespace

void run(const RotaryProblem& problem, const Launch& launch) {
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    run_with_pairs<T, kPackSize<T>>(problem, launch);
  });
}

}  // namespace common_ops::gpu
