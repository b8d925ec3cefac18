// The steps of heads.cuh for the usual layouts: a team of lanes holds a few heads in registers.
#include <numeric>
#include <utility>

#include "attention/runs.cuh"

namespace common_ops::gpu {
namespace {

using namespace heads;

constexpr int kMostThreads = 256;

// The queries, the keys or the values. Values are only moved, so they are cut into whatever heads
// suit a team.
struct Part {
  RowsFromEnd tokens;
  uint32_t first_team;
  int32_t head_bytes;  // from one to the next
  uint32_t head_count;
  uint32_t half;  // of a head
  const void* weight;
  void* cache;
  int32_t slot_bytes;
  uint32_t slots;  // 0 without a cache
};

struct Arguments {
  IndicesFromEnd positions;
  Overlap overlap;
  CacheHint hint;  // for all but the heads
  uint32_t lanes;  // in a team
  uint32_t block_teams;
  Part parts[3];
  const void* table;
  int32_t table_row_bytes;
  uint32_t last_position;
  uint32_t pairs;
  bool neox;
  float eps;
  float inverse_width;
  IndicesFromEnd indices;  // without caches, the positions again
  uint32_t skipped;
  int64_t wide_skipped;
};

// What a lane has of its team's kHeads heads.
template <class S, int kHeads>
struct Lane {
  using T = typename S::T;
  const bool is_value;
  const Part& part;
  const uint32_t first_head;
  const bool has_run;
  const uint32_t column;
  T* heads[kHeads];
  bool exists[kHeads];

  __device__ explicit Lane(const Arguments& arguments)
      : Lane(arguments, blockIdx.y * arguments.block_teams + threadIdx.y) {}

  __device__ Lane(const Arguments& arguments, uint32_t team)
      : is_value(S::kStore && team >= arguments.parts[2].first_team),
        part(arguments.parts[is_value ? 2 : team >= arguments.parts[1].first_team]),
        first_head((team - part.first_team) * kHeads),
        has_run(threadIdx.x * kRun < part.half),
        column(has_run ? threadIdx.x * kRun : 0) {
    T* start = part.tokens.at<T>(blockIdx.x, column);
#pragma unroll
    for (int i = 0; i < kHeads; ++i) {
      heads[i] = stepped(start, first_head + i, part.head_bytes);
      exists[i] = has_run & (first_head + i < part.head_count);
    }
  }
};

// A team reads its weights and angles once for all its heads. The values' teams start a warp. The
// position is asked for first, since the angles must wait for it.
template <class S, int kHeads, template <class, class> class Turn>
__global__ void __launch_bounds__(kMostThreads,
                                  resident_blocks(kMostThreads, kHeads > 1 ? 1024 : 1280))
    heads_kernel(const __grid_constant__ Arguments arguments) {
  using T = typename S::T;
  const uint32_t* position_at = S::kRotate ? arguments.positions.at(blockIdx.x) : nullptr;
  if (arguments.overlap.should_prefetch()) {
    const Lane<S, kHeads> lane(arguments);
    if (S::kRotate && threadIdx.y == 0) gpu::prefetch(position_at);
    if (lane.is_value) gpu::prefetch(arguments.indices.at(blockIdx.x));
#pragma unroll
    for (int i = 0; i < kHeads; ++i) {
      if (lane.exists[i]) gpu::prefetch(lane.heads[i] + lane.column);
    }
  }
  arguments.overlap.await_earlier_kernels_and_hold_next();

  const uint2 position =
      S::kRotate ? arguments.positions.load(position_at, arguments.hint) : uint2{};
  const uint2 slot = S::kStore
                         ? arguments.indices.load(arguments.indices.at(blockIdx.x), arguments.hint)
                         : uint2{};
  const Lane<S, kHeads> lane(arguments);
  const Part& part = lane.part;
  Runs<T> heads[kHeads];
#pragma unroll
  for (int i = 0; i < kHeads; ++i) heads[i].load(lane.heads[i], part.half, lane.exists[i]);
  Runs<T> weight;
  if constexpr (S::kNorm)
    weight.load(static_cast<const T*>(part.weight) + lane.column, part.half, arguments.hint);
  if constexpr (!S::kStore) arguments.overlap.start_next();
  T* in_cache =
      S::kStore
          ? pinned(static_cast<T*>(part.cache) + (lane.first_head * 2 * part.half + lane.column))
          : nullptr;
  const auto store_in_cache = [&] {
    const bool stored = IndicesFromEnd::is_below(slot, part.slots) && slot.x != arguments.skipped;
    T* first = stepped(in_cache, slot.x, part.slot_bytes);
#pragma unroll
    for (int i = 0; i < kHeads; ++i)
      heads[i].store(first + 2 * i * part.half, part.half, stored && lane.exists[i]);
  };
  const auto check_own_position = [&] {
    check_position(arguments.positions.value(position), arguments.last_position + 1);
  };
  // The values' teams check the indices, since the others have no registers to spare.
  if (lane.is_value) {
    store_in_cache();
    check_own_position();
    if (part.slots > 0)
      check_slot(arguments.indices.value(slot), part.slots, arguments.wide_skipped);
    return;
  }

  const bool rotates =
      S::kRotate && IndicesFromEnd::is_below(position, arguments.last_position + 1);
  Turn<T, typename S::Angle> turn;
  if constexpr (S::kRotate) {
    turn.load({arguments.table, arguments.table_row_bytes, min(position.x, arguments.last_position),
               arguments.hint},
              {lane.column, part.half, arguments.pairs, arguments.neox});
    __syncwarp();  // keeps those loads ahead of the norm
    if constexpr (S::kStore) arguments.overlap.start_next();
  }
#pragma unroll
  for (int i = 0; i < kHeads; ++i) {
    if constexpr (S::kNorm)
      normalize(heads[i], weight, arguments.lanes, arguments.inverse_width, arguments.eps);
    if constexpr (S::kRotate) turn(heads[i], rotates);
    heads[i].store(lane.heads[i], part.half, lane.exists[i] && (S::kNorm || rotates));
  }
  if constexpr (S::kStore) store_in_cache();
  if (S::kRotate && !S::kStore && !rotates) check_own_position();
}

// A rotation alone touches nothing past its pairs.
int64_t touched_width(const HeadsProblem& problem) {
  const bool only_rotates = problem.query_weight.data == nullptr && problem.caches.slots == 0;
  return only_rotates ? 2 * problem.rotation.pairs : problem.shape.width;
}

template <class S>
bool fits_teams(const HeadsProblem& problem) {
  using T = typename S::T;
  constexpr int kSize = kPackSize<T>;
  const int64_t width = touched_width(problem);
  const auto is_plain = [](const Heads& heads) {
    return rows_aligned(heads.tokens, sizeof(T), kSize) &&
           has_narrow_stride(heads.tokens, sizeof(T)) && heads.stride % kSize == 0 &&
           heads.count < 1 << 15 && fits_narrow_index(abs(heads.stride) * sizeof(T));
  };
  const auto is_dense = [&](const Heads& heads) { return heads.is_dense() && is_plain(heads); };
  const auto is_plain_weight = [&](const Vector& weight) {
    return weight.data == nullptr || (weight.dtype == problem.dtype &&
                                      reinterpret_cast<uintptr_t>(weight.data) % kPackBytes == 0);
  };
  const Rotation& rotation = problem.rotation;
  const Caches& caches = problem.caches;
  const bool fits_rotation = rotation.pairs % kRun == 0 &&
                             IndicesFromEnd::serves(rotation.positions) &&
                             rows_aligned(rotation.table, sizeof(typename S::Angle), kRun) &&
                             has_narrow_stride(rotation.table, sizeof(typename S::Angle)) &&
                             fits_narrow_index(rotation.table_rows);
  const bool fits_store =
      is_dense(problem.value) && is_dense(caches.key) && is_dense(caches.value) &&
      problem.value.elements() % (2 * kRun) == 0 && problem.value.elements() < 1 << 18 &&
      IndicesFromEnd::serves(caches.index_rows()) && fits_narrow_index(caches.slots);
  return width > 0 && width % (2 * kRun) == 0 && width <= 2 * kRun * kWarpSize &&
         problem.shape.inner_count == 1 && fits_narrow_index(problem.shape.count) &&
         is_plain(problem.query) && is_plain(problem.key) &&
         is_plain_weight(problem.query_weight) && is_plain_weight(problem.key_weight) &&
         (!S::kRotate || fits_rotation) && (caches.slots == 0 || fits_store);
}

template <class S, int kHeads>
void run_teams(const HeadsProblem& problem, const Launch& launch) {
  constexpr int kBytes = sizeof(typename S::T);
  const int64_t tokens = problem.shape.count;
  const Rotation& rotation = problem.rotation;
  const Caches& caches = problem.caches;
  const int width = touched_width(problem);
  const int lanes = 1 << log2_ceil(width / (2 * kRun));
  const int warp_teams = kWarpSize / lanes;

  int64_t teams = 0;
  const auto next_part = [&](const Heads& heads, int head_width, const void* weight,
                             const Heads* cache) {
    const int64_t first_team = std::exchange(teams, teams + ceil_div(heads.count, kHeads));
    return Part{{heads.tokens, tokens, kBytes},
                uint32_t(first_team),
                int32_t(heads.stride * kBytes),
                uint32_t(heads.count),
                uint32_t(head_width / 2),
                weight,
                cache ? cache->tokens.data : nullptr,
                int32_t(cache ? cache->tokens.outer_stride * kBytes : 0),
                uint32_t(cache ? caches.slots : 0)};
  };
  const Part query = next_part(problem.query, width, problem.query_weight.data, nullptr);
  const Part key = next_part(problem.key, width, problem.key_weight.data, &caches.key);
  teams = ceil_div(teams, warp_teams) * warp_teams;
  const int64_t value_elements = caches.slots > 0 ? problem.value.elements() : 0;
  const int cut = std::gcd(value_elements, lanes * 2 * kRun);
  const Part value = next_part({problem.value.tokens, cut, value_elements / cut, cut}, cut,
                               key.weight, &caches.value);

  const int64_t least_teams = S::kStore ? value.first_team + 1 : 1;
  const int warps = ceil_div(max(teams, least_teams), warp_teams);
  const int blocks = ceil_div(warps * kWarpSize, kHeads == 1 ? kMostThreads / 2 : kMostThreads);
  const uint32_t block_teams = ceil_div(warps, blocks) * warp_teams;
  const IndicesFromEnd positions(rotation.positions, tokens, rotation.positions_dtype);
  const bool turns_halves = !S::kRotate || (rotation.neox && 2 * rotation.pairs == width);
  auto kernel = heads_kernel<S, kHeads, TurnOfHalves>;
  if constexpr (S::kRotate) kernel = turns_halves ? kernel : heads_kernel<S, kHeads, AnyTurn>;
  launch_kernel(
      kernel, Grid{tokens, dim3(lanes, block_teams), 1, 0, unsigned(blocks)}, launch,
      Arguments{
          positions,
          Overlap(launch, tokens, teams * lanes * kHeads),
          CacheHint::for_every_layer(tokens * (problem.query.elements() + problem.key.elements()) /
                                         kPackSize<typename S::T>,
                                     launch),
          uint32_t(lanes),
          block_teams,
          {query, key, value},
          rotation.table.data,
          int32_t(rotation.table.outer_stride * sizeof(typename S::Angle)),
          uint32_t(rotation.table_rows - 1),
          uint32_t(rotation.pairs),
          rotation.neox,
          problem.eps,
          1.0F / width,
          caches.slots > 0 ? IndicesFromEnd(caches.index_rows(), tokens, caches.indices.dtype)
                           : positions,
          caches.narrow_skipped(),
          caches.skipped});
}

// Returns false, having done nothing, if the layout does not allow teams.
template <class S>
bool try_run(const HeadsProblem& problem, const Launch& launch) {
  if (!fits_teams<S>(problem)) return false;
  const int64_t elements =
      problem.shape.count * (problem.query.elements() + problem.key.elements());
  if constexpr (sizeof(typename S::T) == 4) {
    run_teams<S, 2>(problem, launch);  // fp32 is rare, so one kernel serves any number of tokens
  } else if (launch.tuning().is_light(elements / kPackSize<typename S::T>)) {
    run_teams<S, 1>(problem, launch);
  } else {
    run_teams<S, 4>(problem, launch);
  }
  return true;
}

template <class T>
bool try_run_steps(const HeadsProblem& problem, const Launch& launch) {
  const bool norms = problem.query_weight.data != nullptr;
  const bool stores = problem.caches.slots > 0;
  if (problem.rotation.pairs == 0)
    return !stores && try_run<Steps<T, true, false, false>>(problem, launch);
  if (norms) return try_run<Steps<T, true, true, true>>(problem, launch);
  if (!stores) return try_run<Steps<T, false, true, false>>(problem, launch);
  return try_run<Steps<T, false, true, true>>(problem, launch);
}

}  // namespace

bool try_run_in_teams(const RotaryProblem& rotary, const Launch& launch) {
  if (try_run_projection(as_steps(rotary), true, launch)) return true;
  bool ran = false;
  with_element_type(rotary.dtype, [&](auto element) {
    if constexpr (sizeof(element) == 2) {
      ran = try_run<Steps<decltype(element), false, true, false, decltype(element)>>(
          as_steps(rotary), launch);
    }
  });
  return ran;
}

void run(const HeadsProblem& problem, const Launch& launch) {
  if (try_run_projection(problem, false, launch)) return;
  with_element_type(problem.dtype, [&](auto element) {
    if (!try_run_steps<decltype(element)>(problem, launch)) run_in_warps(problem, launch);
  });
}

}  // namespace common_ops::gpu
