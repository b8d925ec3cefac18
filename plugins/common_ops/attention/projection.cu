// The steps of attention/heads.cuh where a token's queries, keys and values are one row, as a
// model's projection leaves them, with heads of 64, 128 or 256. A thread's place then follows from
// its number alone.
#include "attention/runs.cuh"

namespace common_ops::gpu::heads {
namespace {

constexpr int kMostHeads = 4;  // for a team
constexpr int kMostThreads = 256;

// Columns count elements from the start of the row.
struct Arguments {
  IndicesFromEnd positions;
  RowsFromEnd tokens;
  uint32_t block;
  Overlap overlap;
  CacheHint hint;  // for all but the heads
  const void* table;
  int32_t table_row_bytes;
  uint32_t last_position;
  uint32_t key_column;
  uint32_t value_column;
  uint32_t end_column;
  float eps;
  const void* weights[2];
  IndicesFromEnd indices;
  void* caches[2];  // moved back by the first column of the keys, and of the values
  int32_t slot_bytes;
  uint32_t slots;
  uint32_t skipped;
  int64_t wide_skipped;
};

// A team takes kHeads neighbouring heads, which are all queries, all keys or all values.
template <class S, int kWidth, int kHeads>
__global__ void __launch_bounds__(kMostThreads,
                                  resident_blocks(kMostThreads, kHeads > 1 ? 1024 : 1536))
    projection_kernel(const Arguments arguments) {
  using T = typename S::T;
  constexpr int kHalf = kWidth / 2;
  constexpr int kLanes = kHalf / kRun;
  const uint32_t number = blockIdx.y * arguments.block + threadIdx.x;
  const uint32_t in_head = number % kLanes * kRun;
  const uint32_t column = number / kLanes * kHeads * kWidth + in_head;
  const bool exists = column < arguments.end_column;
  T* first = arguments.tokens.at<T>(blockIdx.x, column);
  const uint32_t* position_at = S::kRotate ? arguments.positions.at(blockIdx.x) : nullptr;
  const uint32_t* index_at = S::kStore ? arguments.indices.at(blockIdx.x) : nullptr;
  if (arguments.overlap.should_prefetch() && exists) {
    if (S::kRotate && threadIdx.x == 0) gpu::prefetch(position_at);
    if (S::kStore && threadIdx.x == 0) gpu::prefetch(index_at);
#pragma unroll
    for (int i = 0; i < kHeads; ++i) gpu::prefetch(first + in_head + i * kWidth);
  }
  arguments.overlap.await_earlier_kernels_and_hold_next();

  const uint2 position =
      S::kRotate ? arguments.positions.load(position_at, arguments.hint) : uint2{};
  Runs<T> heads[kHeads];
#pragma unroll
  for (int i = 0; i < kHeads; ++i) heads[i].load(first + i * kWidth, kHalf, exists);
  const uint2 slot = S::kStore ? arguments.indices.load(index_at, arguments.hint) : uint2{};
  const bool is_query = column < arguments.key_column;
  const bool is_value = S::kStore && column >= arguments.value_column;
  const auto store_in_cache = [&](const Runs<T>& head, int i, bool wanted) {
    T* cache = static_cast<T*>(is_value ? arguments.caches[1] : arguments.caches[0]);
    head.store(stepped(cache + column, slot.x, arguments.slot_bytes) + i * kWidth, kHalf,
               wanted & exists & IndicesFromEnd::is_below(slot, arguments.slots) &
                   (slot.x != arguments.skipped));
  };
  const auto store_values = [&] {
#pragma unroll
    for (int i = 0; S::kStore && i < kHeads; ++i) store_in_cache(heads[i], i, is_value);
  };
  // With one head to a team, the vote would cost more than the arithmetic that it spares.
  if (S::kStore && kHeads > 1 && __any_sync(kWholeWarp, is_value)) {
    store_values();
    if (__all_sync(kWholeWarp, is_value)) return;
  }

  Runs<T> weight;
  if constexpr (S::kNorm)
    weight.load(
        static_cast<const T*>(is_query ? arguments.weights[0] : arguments.weights[1]) + in_head,
        kHalf, arguments.hint);
  const bool rotates =
      S::kRotate && IndicesFromEnd::is_below(position, arguments.last_position + 1);
  TurnOfHalves<T, typename S::Angle> turn;
  if constexpr (S::kRotate) {
    turn.load({arguments.table, arguments.table_row_bytes, min(position.x, arguments.last_position),
               arguments.hint},
              {in_head, kHalf});
  }
  arguments.overlap.start_next();
  if (kHeads == 1) store_values();
#pragma unroll
  for (int i = 0; i < kHeads; ++i) {
    if constexpr (S::kNorm) normalize(heads[i], weight, kLanes, 1.0F / kWidth, arguments.eps);
    if constexpr (S::kRotate) turn(heads[i], rotates);
    heads[i].store(first + i * kWidth, kHalf, exists && !is_value);
    if constexpr (S::kStore) store_in_cache(heads[i], i, !is_query && !is_value);
  }
  if (S::kRotate && !rotates)
    check_position(arguments.positions.value(position), arguments.last_position + 1);
  if (S::kStore && !IndicesFromEnd::is_below(slot, arguments.slots))
    check_slot(arguments.indices.value(slot), arguments.slots, arguments.wide_skipped);
}

template <class S, int kWidth>
bool fits(const HeadsProblem& problem) {
  constexpr int kBytes = sizeof(typename S::T);
  const Heads& query = problem.query;
  const auto is_plain = [](const Rows& rows, int bytes) {
    return rows_aligned(rows, bytes, kRun) && has_narrow_stride(rows, bytes);
  };
  const auto starts_at = [&](const Heads& heads, int64_t column) {
    return heads.is_dense() && heads.tokens.inner_stride == 0 &&
           heads.tokens.outer_stride == query.tokens.outer_stride &&
           heads.tokens.data == static_cast<char*>(query.tokens.data) + column * kBytes;
  };
  const auto is_plain_weight = [&](const Vector& weight) {
    return weight.dtype == problem.dtype && is_plain({const_cast<void*>(weight.data)}, kBytes);
  };
  const Rotation& rotation = problem.rotation;
  const Caches& caches = problem.caches;
  const auto is_plain_cache = [&](const Heads& cache) {
    return cache.is_dense() && is_plain(cache.tokens, kBytes) &&
           cache.tokens.outer_stride == caches.key.tokens.outer_stride;
  };
  const int64_t value_column = query.elements() + problem.key.elements();
  const bool fits_norm =
      is_plain_weight(problem.query_weight) && is_plain_weight(problem.key_weight);
  const bool fits_rotation =
      rotation.neox && 2 * rotation.pairs == kWidth && IndicesFromEnd::serves(rotation.positions) &&
      is_plain(rotation.table, sizeof(typename S::Angle)) && fits_narrow_index(rotation.table_rows);
  const bool fits_store =
      starts_at(problem.value, value_column) && problem.value.elements() % kWidth == 0 &&
      is_plain_cache(caches.key) && is_plain_cache(caches.value) &&
      IndicesFromEnd::serves(caches.index_rows()) && fits_narrow_index(caches.slots);
  return problem.shape.width == kWidth && problem.shape.inner_count == 1 &&
         fits_narrow_index(problem.shape.count) && value_column > 0 &&
         value_column + problem.value.elements() < 1 << 20 && is_plain(query.tokens, kBytes) &&
         query.is_dense() && starts_at(problem.key, query.elements()) && (!S::kNorm || fits_norm) &&
         (!S::kRotate || fits_rotation) && (!S::kStore || fits_store);
}

template <class S, int kWidth>
bool try_run_width(const HeadsProblem& problem, const Launch& launch) {
  using T = typename S::T;
  if (!fits<S, kWidth>(problem)) return false;
  const int64_t tokens = problem.shape.count;
  const Rotation& rotation = problem.rotation;
  const Caches& caches = problem.caches;
  const uint32_t key_column = problem.query.elements();
  const uint32_t value_column = key_column + problem.key.elements();
  const uint32_t end_column = value_column + (S::kStore ? problem.value.elements() : 0);
  const int64_t changed_packs = tokens * value_column / kPackSize<T>;
  const bool is_light = launch.tuning().is_light(changed_packs);
  // With many tokens, the general kernel is nearly as quick, so only the commonest size has its
  // own.
  auto kernel = projection_kernel<S, kWidth, 1>;
  if (!is_light) {
    if (kWidth != 128 || (key_column | value_column | end_column) % (kMostHeads * kWidth) != 0)
      return false;
    kernel = projection_kernel<S, 128, kMostHeads>;
  }

  const int warps = ceil_div(end_column, 2 * kRun * kWarpSize * (is_light ? 1 : kMostHeads));
  const uint32_t blocks = ceil_div(warps * kWarpSize, is_light ? kMostThreads / 2 : kMostThreads);
  const uint32_t block = ceil_div(warps, blocks) * kWarpSize;
  const auto before = [](const Heads& cache, uint32_t column) {
    return S::kStore ? static_cast<T*>(cache.tokens.data) - column : nullptr;
  };
  launch_kernel(kernel, Grid{tokens, dim3(block), 1, 0, blocks}, launch,
                Arguments{{rotation.positions, tokens, rotation.positions_dtype},
                          {problem.query.tokens, tokens, sizeof(T)},
                          block,
                          Overlap(launch, tokens, end_column / kPackSize<T>),
                          CacheHint::for_every_layer(changed_packs, launch),
                          rotation.table.data,
                          int32_t(rotation.table.outer_stride * sizeof(typename S::Angle)),
                          uint32_t(rotation.table_rows - 1),
                          key_column,
                          value_column,
                          end_column,
                          problem.eps,
                          {problem.query_weight.data, problem.key_weight.data},
                          {caches.index_rows(), tokens, caches.indices.dtype},
                          {before(caches.key, key_column), before(caches.value, value_column)},
                          int32_t(caches.key.tokens.outer_stride * sizeof(T)),
                          uint32_t(caches.slots),
                          caches.narrow_skipped(),
                          caches.skipped});
  return true;
}

template <class S>
bool try_run(const HeadsProblem& problem, const Launch& launch) {
  return try_run_width<S, 128>(problem, launch) || try_run_width<S, 64>(problem, launch) ||
         try_run_width<S, 256>(problem, launch);
}

// Other combinations of steps are rare.
template <class T>
bool try_run_steps(const HeadsProblem& problem, bool rounds_products, const Launch& launch) {
  const bool norms = problem.query_weight.data != nullptr;
  const bool stores = problem.caches.slots > 0;
  if (rounds_products) return try_run<Steps<T, false, true, false, T>>(problem, launch);
  if (stores)
    return norms ? try_run<Steps<T, true, true, true>>(problem, launch)
                 : try_run<Steps<T, false, true, true>>(problem, launch);
  if (!norms) return try_run<Steps<T, false, true, false>>(problem, launch);
  return problem.rotation.pairs == 0 && try_run<Steps<T, true, false, false>>(problem, launch);
}

}  // namespace

bool try_run_projection(const HeadsProblem& problem, bool rounds_products, const Launch& launch) {
  bool ran = false;
  with_element_type(problem.dtype, [&](auto element) {
    if constexpr (sizeof(element) == 2)
      ran = try_run_steps<decltype(element)>(problem, rounds_products, launch);
  });
  return ran;
}

}  // namespace common_ops::gpu::heads
