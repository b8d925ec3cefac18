// Rotary embedding on a flat grid. A thread rotates kPairs pairs in each of kHeads heads, so that
// it has enough bytes in flight even when its packs are narrow.
#include "attention/rotation.cuh"
#include "gpu/launch.cuh"

namespace common_ops::gpu {
namespace {

template <class Index>
struct Arguments {
  Index slot_count;
  Index query_groups;
  Overlap overlap;
  Divider<Index> slots;   // of a head
  Divider<Index> groups;  // of a token's heads, the query's and then the key's
  Divider<Index> tokens;
  RotaryProblem problem;
};

template <class T, class Index, int kPairs, int kHeads, bool kNeox>
__global__ void rotary_kernel(const Arguments<Index> arguments) {
  const RotaryProblem& problem = arguments.problem;
  const Index number = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (number >= arguments.slot_count) return;
  const auto slot = arguments.slots.split(number);
  const auto group = arguments.groups.split(slot.outer);
  const auto token = arguments.tokens.split(group.outer);
  const bool is_key = group.inner >= arguments.query_groups;
  const Heads heads = is_key ? problem.key : problem.query;
  const int64_t head = int64_t{group.inner - (is_key ? arguments.query_groups : 0)} * kHeads;
  const int64_t pair = int64_t{slot.inner} * kPairs;
  T* first =
      pinned(row_start<T>(heads.tokens, token) + head * heads.stride + (kNeox ? pair : 2 * pair));
  const int64_t to_second = kNeox ? problem.rotation.pairs : kPairs;
  const char* position_at = pinned(position_address(problem.rotation, token));
  const auto for_each_head = [&](auto step) {
#pragma unroll
    for (int i = 0; i < kHeads; ++i) {
      if (i == 0 || head + i < heads.count) step(i, first + i * heads.stride);
    }
  };

  if (arguments.overlap.should_prefetch()) {
    if (slot.inner == 0 && group.inner == 0) gpu::prefetch(position_at);
    for_each_head([&](int, const T* address) {
      gpu::prefetch(address);
      if (kNeox) gpu::prefetch(address + to_second);
    });
  }
  arguments.overlap.await_earlier_kernels();

  const int64_t position = load_integer(position_at, problem.rotation.positions_dtype, 0);
  Pack<T, kPairs> packs[kHeads][2];
  for_each_head([&](int i, const T* address) {
    packs[i][0].load(address);
    packs[i][1].load(address + to_second);
  });
  // Returning here would hold the loads above back until the position has arrived.
  const bool cached = is_within(position, problem.rotation.table_rows);
  const T* angles = row_start<T>(problem.rotation.table, {cached ? position : 0, 0}) + pair;
  Pack<T, kPairs> cos;
  Pack<T, kPairs> sin;
  cos.load(angles);
  sin.load(angles + problem.rotation.pairs);
  for_each_head([&](int i, T* address) {
    if (cached) rotate<T, kPairs, kNeox>(packs[i], cos, sin);
    packs[i][0].store(address);
    packs[i][1].store(address + to_second);
  });
  check_position(position, problem.rotation.table_rows);
}

// Returns false, having done nothing, if the layout does not allow these packs or this index.
template <class T, class Index, int kPairs>
bool try_run(const RotaryProblem& problem, const Launch& launch) {
  constexpr int kHeads = kPackSize<T> / kPairs;
  const auto is_aligned = [](const Heads& heads) {
    return rows_aligned(heads.tokens, sizeof(T), kPairs) && heads.stride % kPairs == 0;
  };
  const int64_t slots = problem.rotation.pairs / kPairs;
  const int64_t query_groups = ceil_div(problem.query.count, kHeads);
  const int64_t groups = query_groups + ceil_div(problem.key.count, kHeads);
  const int64_t count = problem.shape.count * groups * slots;
  if (problem.rotation.pairs % kPairs != 0 ||
      !rows_aligned(problem.rotation.table, sizeof(T), kPairs) || !is_aligned(problem.query) ||
      !is_aligned(problem.key) || (sizeof(Index) < sizeof(count) && !fits_narrow_index(count))) {
    return false;
  }
  const int block = launch.tuning().flat_block(count, false);
  launch_kernel(
      problem.rotation.neox ? rotary_kernel<T, Index, kPairs, kHeads, true>
                            : rotary_kernel<T, Index, kPairs, kHeads, false>,
      Grid{ceil_div(count, block), dim3(block)}, launch,
      Arguments<Index>{Index(count), Index(query_groups),
                       Overlap(launch, ceil_div(count, block), block), Divider<Index>(slots),
                       Divider<Index>(groups), Divider<Index>(problem.shape.inner_count), problem});
  return true;
}

// Takes the widest packs that every pointer and stride allows.
template <class T, int kPairs>
void run_widest(const RotaryProblem& problem, const Launch& launch) {
  if constexpr (kPairs == 0) {
    try_run<T, int64_t, 1>(problem, launch);
  } else if (!try_run<T, uint32_t, kPairs>(problem, launch)) {
    run_widest<T, kPairs / 2>(problem, launch);
  }
}

}  // namespace

void run(const RotaryProblem& problem, const Launch& launch) {
  if (try_run_in_teams(problem, launch) || try_run_in_bulk(problem, launch)) return;
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    run_widest<T, kPackSize<T>>(problem, launch);
  });
}

}  // namespace common_ops::gpu
