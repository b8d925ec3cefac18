// The norm of each head, its rotation and its store, in any combination. Both kernels add a head's
// squares in one order, run by run and then across lanes, so that they give the same bits.
#include <type_traits>

#include "attention/rotation.cuh"
#include "gpu/warp.cuh"

namespace common_ops::gpu {
namespace {

__device__ float norm_factor(float squares, float inverse_width, float eps) {
  return variant::rsqrt(fmaf(squares, inverse_width, eps));
}
__device__ float normed(float value, float weight, float factor) {
  return __fmul_rn(__fmul_rn(value, weight), factor);
}
// The first of a pair takes the negated sine.
__device__ float turned(float value, float partner, float cos, float sin) {
  return fmaf(value, cos, __fmul_rn(partner, sin));
}

constexpr int kMostThreads = 256;
constexpr int kRun = 4;  // neighbouring elements that a lane has in each half of a head

// Which steps a kernel has. One that rounds products has a table of the heads' dtype.
template <class Element, bool kNormStep, bool kRotateStep, bool kStoreStep,
          bool kRoundsProducts = false>
struct Steps {
  using T = Element;
  using Angle = std::conditional_t<kRoundsProducts, Element, float>;
  static constexpr bool kNorm = kNormStep;
  static constexpr bool kRotate = kRotateStep;
  static constexpr bool kStore = kStoreStep;
  using RoundsProducts = std::bool_constant<kRoundsProducts>;
};

// Pairs hold the query's value, then the key's.
struct Arguments {
  void* heads[2];
  int32_t token_strides[2];
  int32_t head_strides[2];
  uint16_t counts[2];
  Overlap overlap;
  uint16_t half;  // of a head
  uint16_t query_teams;
  uint32_t table_rows;

  Indices positions;
  const void* table;
  int32_t table_stride;
  float eps;
  const void* weights[2];
  float inverse_width;
  uint32_t value_elements;
  const void* value;

  Indices indices;
  void* key_cache;
  void* value_cache;
  int32_t value_stride;
  int32_t key_cache_stride;
  int32_t value_cache_stride;
  uint32_t slots;
  uint32_t skipped;
};

// A lane's two runs of one head.
template <class T>
struct Runs {
  Pack<T, kRun> of[2];

  __device__ void load(const T* address, uint32_t half) {
    of[0].load(address);
    of[1].load(address + half);
  }
  __device__ void store(T* address, uint32_t half) const {
    of[0].store(address);
    of[1].store(address + half);
  }
};

template <class T, int kHeads>
__device__ void normalize(const Arguments& arguments, Runs<T> (&heads)[kHeads],
                          const Runs<T>& weight) {
  float squares[kHeads];
#pragma unroll
  for (int i = 0; i < kHeads; ++i) {
    float sums[2] = {};
#pragma unroll
    for (int j = 0; j < 2 * kRun; ++j) {
      const float value = heads[i].of[j % 2][j / 2];
      sums[j % 2] = fmaf(value, value, sums[j % 2]);
    }
    squares[i] = __fadd_rn(sums[0], sums[1]);
  }
#pragma unroll
  for (int step = 1; step < kWarpSize; step *= 2) {
    if (step == kWarpSize / 2 && blockDim.x < kWarpSize) break;
#pragma unroll
    for (float& sum : squares) {
      const float other = __shfl_xor_sync(kWholeWarp, sum, step);
      if (step < blockDim.x) sum = __fadd_rn(sum, other);
    }
  }
#pragma unroll
  for (int i = 0; i < kHeads; ++i) {
    const float factor = norm_factor(squares[i], arguments.inverse_width, arguments.eps);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      float values[kRun];
#pragma unroll
      for (int j = 0; j < kRun; ++j)
        values[j] = normed(heads[i].of[side][j], weight.of[side][j], factor);
      heads[i].of[side] = Pack<T, kRun>::rounded(values);
    }
  }
}

// The angles of a lane's pairs. In NeoX style a pair has an element of each run.
template <class S, bool kNeox>
struct Angles {
  static constexpr int kParts = kNeox ? 1 : 2;
  static constexpr int kEach = kRun / kParts;
  Pack<typename S::Angle, kEach> cos[kParts];
  Pack<typename S::Angle, kEach> sin[kParts];

  __device__ void load(const typename S::Angle* row, uint32_t column, uint32_t half) {
#pragma unroll
    for (int i = 0; i < kParts; ++i) {
      cos[i].load(row + (column + i * half) / kParts);
      sin[i].load(row + (column + i * half) / kParts + half);
    }
  }

  __device__ void turn(Runs<typename S::T>& head) const {
    float out[2][kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const int first = kNeox ? i : 2 * i;
      const int second = kNeox ? i + kRun : 2 * i + 1;
      const float x = head.of[first / kRun][first % kRun];
      const float y = head.of[second / kRun][second % kRun];
      const float c = cos[i / kEach][i % kEach];
      const float s = sin[i / kEach][i % kEach];
      const float2 pair = S::RoundsProducts::value
                              ? rotate<typename S::T>(x, y, c, s)
                              : float2{turned(x, y, c, -s), turned(y, x, c, s)};
      out[first / kRun][first % kRun] = pair.x;
      out[second / kRun][second % kRun] = pair.y;
    }
    head = {Pack<typename S::T, kRun>::rounded(out[0]), Pack<typename S::T, kRun>::rounded(out[1])};
  }
};

// A team of blockDim.x lanes takes kHeads heads of a token, and so reads its weights and angles
// once for all of them. The teams of the keys also move the values.
template <class S, int kHeads, bool kNeox>
__global__ void __launch_bounds__(kMostThreads, S::kStore || kHeads > 1 ? 4 : 6)
    heads_kernel(const Arguments arguments) {
  using T = typename S::T;
  const uint32_t token = block_from_end();
  const uint32_t team = blockIdx.y * blockDim.y + threadIdx.y;
  const bool is_key = team >= arguments.query_teams;
  const auto mine = [&](const auto& pair) { return is_key ? pair[1] : pair[0]; };
  const uint32_t head = (team - (is_key ? arguments.query_teams : 0)) * kHeads;
  const uint32_t half = arguments.half;
  const bool has_run = threadIdx.x * kRun < half;
  const uint32_t column = has_run ? threadIdx.x * kRun : 0;
  const int32_t head_stride = mine(arguments.head_strides);
  T* first = static_cast<T*>(mine(arguments.heads)) +
             int64_t{int32_t(token)} * mine(arguments.token_strides) +
             int32_t(head * head_stride + column);
  const auto exists = [&](int i) { return has_run && head + i < mine(arguments.counts); };
  const uint32_t* position_at = arguments.positions.at(token);

  const bool prefetches = arguments.overlap.should_prefetch();
  if (S::kRotate && prefetches && threadIdx.x + threadIdx.y == 0) variant::prefetch(position_at);
#pragma unroll
  for (int i = 0; i < kHeads; ++i) {
    if (prefetches && exists(i)) variant::prefetch(first + i * head_stride + column);
  }
  Runs<T> weight;
  if constexpr (S::kNorm) {
    arguments.overlap.await_weights();
    weight.load(static_cast<const T*>(mine(arguments.weights)) + column, half);
  }
  constexpr bool kOnlyRotates = S::kRotate && !S::kStore;
  arguments.overlap.await_earlier_kernels(!kOnlyRotates || !has_few_rows());

  const uint32_t position = S::kRotate ? arguments.positions.load(position_at) : 0;
  Runs<T> heads[kHeads];
#pragma unroll
  for (int i = 0; i < kHeads; ++i) {
    if (exists(i)) heads[i].load(first + i * head_stride, half);
  }

  const bool stores = S::kStore && is_key && arguments.slots > 0;
  const uint32_t slot = stores ? arguments.indices.load(arguments.indices.at(token)) : ~0U;
  const uint32_t head_start = head * 2 * half;
  const auto value_column = [&](int i) { return head_start + i * 2 * half + 2 * column; };
  const auto has_value = [&](int i) {
    return stores && has_run && value_column(i) < arguments.value_elements;
  };
  // Values are only moved, so the two runs may as well be neighbours.
  constexpr int kValuePacks = 2 * kRun / kPackSize<T>;
  uint4 values[kHeads][kValuePacks];
#pragma unroll
  for (int i = 0; i < kHeads * kValuePacks; ++i) {
    const T* value = static_cast<const T*>(arguments.value) +
                     int64_t{int32_t(token)} * arguments.value_stride +
                     value_column(i / kValuePacks);
    if (has_value(i / kValuePacks))
      values[i / kValuePacks][i % kValuePacks] =
          load_now(reinterpret_cast<const uint4*>(value) + i % kValuePacks);
  }

  const bool rotates = S::kRotate && position < arguments.table_rows;
  Angles<S, kNeox> angles;
  if constexpr (S::kRotate) {
    const int32_t row = rotates ? position : 0;
    angles.load(static_cast<const typename S::Angle*>(arguments.table) +
                    int64_t{row} * arguments.table_stride,
                column, half);
  }
  if constexpr (kOnlyRotates) arguments.overlap.start_next(rotates);  // once the position is here
  if constexpr (S::kNorm) normalize(arguments, heads, weight);

  const bool stored = slot < arguments.slots && slot != arguments.skipped;
  T* key_slot =
      static_cast<T*>(arguments.key_cache) + int64_t{int32_t(slot)} * arguments.key_cache_stride;
  T* value_slot = static_cast<T*>(arguments.value_cache) +
                  int64_t{int32_t(slot)} * arguments.value_cache_stride;
#pragma unroll
  for (int i = 0; i < kHeads; ++i) {
    Runs<T> result = heads[i];
    if constexpr (S::kRotate) angles.turn(result);
#pragma unroll
    for (int j = 0; j < 2 * result.of[0].kWords; ++j) {
      if (!rotates) result.of[j % 2].words.at[j / 2] = heads[i].of[j % 2].words.at[j / 2];
    }
    if (exists(i)) result.store(first + i * head_stride, half);
    if constexpr (S::kStore) {
      if (stored && exists(i)) result.store(key_slot + head_start + i * 2 * half + column, half);
#pragma unroll
      for (int j = 0; j < kValuePacks; ++j) {
        if (stored && has_value(i))
          reinterpret_cast<uint4*>(value_slot + value_column(i))[j] = values[i][j];
      }
    }
  }
}

struct AnyArguments {
  Overlap overlap;
  float inverse_width;
  HeadsProblem problem;
};

__device__ void norm_head(const AnyArguments& arguments, void* head, const Vector& weight) {
  const HeadsProblem& problem = arguments.problem;
  const int64_t width = problem.shape.width;
  const int64_t half = (width + 1) / 2;
  float sums[2] = {};
  for (int64_t start = threadIdx.x * kRun; start < half; start += kWarpSize * kRun) {
    for (int64_t i = start; i < min(start + kRun, half); ++i) {
      const float x = load_float(head, problem.dtype, i);
      const float y = half + i < width ? load_float(head, problem.dtype, half + i) : 0;
      sums[0] = fmaf(x, x, sums[0]);
      sums[1] = fmaf(y, y, sums[1]);
    }
  }
  const float squares = __fadd_rn(sums[0], sums[1]);
  const float factor =
      norm_factor(lanes_sum(squares, kWarpSize), arguments.inverse_width, problem.eps);
  for (int64_t i = threadIdx.x; i < width; i += kWarpSize) {
    store_float(head, problem.dtype, i,
                normed(load_float(head, problem.dtype, i), load_float(weight, i), factor));
  }
}

__device__ void rotate_head(const HeadsProblem& problem, void* head, int64_t position) {
  const Rotation& rotation = problem.rotation;
  if (!is_within(position, rotation.table_rows)) return;
  const float* angles = row_start<float>(rotation.table, {position, 0});
  for (int64_t i = threadIdx.x; i < rotation.pairs; i += kWarpSize) {
    const int64_t first = rotation.neox ? i : 2 * i;
    const int64_t second = rotation.neox ? i + rotation.pairs : 2 * i + 1;
    const float x = load_float(head, problem.dtype, first);
    const float y = load_float(head, problem.dtype, second);
    const float sin = angles[rotation.pairs + i];
    store_float(head, problem.dtype, first, turned(x, y, angles[i], -sin));
    store_float(head, problem.dtype, second, turned(y, x, angles[i], sin));
  }
}

// Serves any layout: a warp takes a head through the steps in turn.
__global__ void any_heads_kernel(const __grid_constant__ AnyArguments arguments) {
  const HeadsProblem& problem = arguments.problem;
  const int bytes = size_of(problem.dtype);
  const int64_t changed = problem.query.count + problem.key.count;
  const int64_t per_token = changed + problem.value.count;
  arguments.overlap.await_earlier_kernels();
  for (int64_t number = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
       number < problem.shape.count * per_token; number += int64_t{gridDim.x} * blockDim.y) {
    const RowIndex token = index_of(problem.shape, number / per_token);
    int64_t index = number % per_token;
    const bool is_query = index < problem.query.count;
    const bool is_value = index >= changed;
    index -= is_query ? 0 : is_value ? changed : problem.query.count;
    const Heads& heads = is_query ? problem.query : is_value ? problem.value : problem.key;
    char* head = static_cast<char*>(heads.tokens.data) +
                 (offset_of(heads.tokens, token) + index * heads.stride) * bytes;
    if (!is_value && problem.query_weight.data != nullptr) {
      norm_head(arguments, head, is_query ? problem.query_weight : problem.key_weight);
    }
    __syncwarp();
    if (!is_value && problem.rotation.pairs > 0) {
      rotate_head(problem, head, problem.rotation.position(token));
    }
    __syncwarp();
    const int64_t slot = integer_of(problem.caches.indices, token.outer);
    if (is_query || !problem.caches.takes(slot)) continue;
    const Heads& cache = is_value ? problem.caches.value : problem.caches.key;
    char* row = static_cast<char*>(cache.tokens.data) + slot * cache.tokens.outer_stride * bytes;
    for (int64_t i = threadIdx.x; i < heads.width; i += kWarpSize) {
      memcpy(row + cache.offset(index * heads.width + i) * bytes, head + i * bytes, bytes);
    }
  }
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
    return rows_aligned(heads.tokens, sizeof(T), kSize) && has_narrow_stride(heads.tokens) &&
           heads.stride % kSize == 0 && heads.count < 1 << 15 &&
           fits_narrow_index((heads.count + 8) * abs(heads.stride) + heads.width);
  };
  const auto is_dense = [&](const Heads& heads) { return heads.is_dense() && is_plain(heads); };
  const auto is_plain_weight = [&](const Vector& weight) {
    return weight.data == nullptr || (weight.dtype == problem.dtype &&
                                      reinterpret_cast<uintptr_t>(weight.data) % kPackBytes == 0);
  };
  const Rotation& rotation = problem.rotation;
  const Caches& caches = problem.caches;
  const bool one_token = problem.shape.count == 1;
  const bool fits_rotation =
      2 * rotation.pairs == width && (one_token || rotation.positions.outer_stride == 1) &&
      rows_aligned(rotation.table, sizeof(typename S::Angle), kRun) &&
      has_narrow_stride(rotation.table) && fits_narrow_index(rotation.table_rows);
  const bool fits_store = is_dense(problem.value) && is_dense(caches.key) &&
                          is_dense(caches.value) && problem.value.elements() % (2 * kRun) == 0 &&
                          problem.value.elements() <= problem.key.elements() &&
                          (one_token || caches.indices.stride == 1) &&
                          fits_narrow_index(caches.slots);
  return width > 0 && width % (2 * kRun) == 0 && width <= 2 * kRun * kWarpSize &&
         problem.shape.inner_count == 1 && fits_narrow_index(problem.shape.count) &&
         is_plain(problem.query) && is_plain(problem.key) &&
         is_plain_weight(problem.query_weight) && is_plain_weight(problem.key_weight) &&
         (!S::kRotate || fits_rotation) && (caches.slots == 0 || fits_store);
}

template <class S, int kHeads>
void run_teams(const HeadsProblem& problem, const Launch& launch) {
  const int width = touched_width(problem);
  const int lanes = 1 << log2_ceil(width / (2 * kRun));
  const int query_teams = ceil_div(problem.query.count, kHeads);
  const int teams = query_teams + ceil_div(problem.key.count, kHeads);
  const int warps = ceil_div(teams * lanes, kWarpSize);
  const int blocks = ceil_div(warps * kWarpSize, kHeads == 1 ? kMostThreads / 2 : kMostThreads);
  const int block = ceil_div(warps, blocks) * kWarpSize;
  const Rotation& rotation = problem.rotation;
  const Caches& caches = problem.caches;
  const auto stride = [](const Heads& heads) { return int32_t(heads.tokens.outer_stride); };
  const Arguments arguments{{problem.query.tokens.data, problem.key.tokens.data},
                            {stride(problem.query), stride(problem.key)},
                            {int32_t(problem.query.stride), int32_t(problem.key.stride)},
                            {uint16_t(problem.query.count), uint16_t(problem.key.count)},
                            Overlap(launch, teams * lanes * kHeads),
                            uint16_t(width / 2),
                            uint16_t(query_teams),
                            uint32_t(rotation.table_rows),
                            Indices(rotation.positions.data, rotation.positions_dtype),
                            rotation.table.data,
                            int32_t(rotation.table.outer_stride),
                            problem.eps,
                            {problem.query_weight.data, problem.key_weight.data},
                            1.0F / width,
                            uint32_t(problem.value.elements()),
                            problem.value.tokens.data,
                            Indices(caches.indices.data, caches.indices.dtype),
                            caches.key.tokens.data,
                            caches.value.tokens.data,
                            stride(problem.value),
                            stride(caches.key),
                            stride(caches.value),
                            uint32_t(caches.slots),
                            caches.narrow_skipped()};
  launch_kernel(
      rotation.neox ? heads_kernel<S, kHeads, true> : heads_kernel<S, kHeads, !S::kRotate>,
      Grid{problem.shape.count, dim3(lanes, block / lanes), 1, 0, unsigned(blocks)}, launch,
      arguments);
}

// Returns false, having done nothing, if the layout does not allow teams.
template <class S>
bool try_run(const HeadsProblem& problem, const Launch& launch) {
  if (!fits_teams<S>(problem)) return false;
  if constexpr (variant::kHasExtraKernels) {
    const int64_t elements =
        problem.shape.count * (problem.query.elements() + problem.key.elements());
    if (variant::is_light(elements / kPackSize<typename S::T>, launch.device.multiprocessors)) {
      run_teams<S, 1>(problem, launch);
      return true;
    }
  }
  // A store takes the registers of two more heads.
  run_teams<S, S::kStore ? 2 : 4>(problem, launch);
  return true;
}

template <class T>
bool try_run_steps(const HeadsProblem& problem, const Launch& launch) {
  const bool norms = problem.query_weight.data != nullptr;
  const bool stores = problem.caches.slots > 0;
  if (problem.rotation.pairs == 0)
    return !stores && try_run<Steps<T, true, false, false>>(problem, launch);
  if (norms) return try_run<Steps<T, true, true, true>>(problem, launch);
  if (variant::kHasExtraKernels && !stores) {
    return try_run<Steps<T, false, true, !variant::kHasExtraKernels>>(problem, launch);
  }
  return try_run<Steps<T, false, true, true>>(problem, launch);
}

}  // namespace

bool try_run_in_teams(const RotaryProblem& rotary, const Launch& launch) {
  bool ran = false;
  with_element_type(rotary.dtype, [&](auto element) {
    if constexpr (variant::kHasExtraKernels && sizeof(element) == 2) {
      ran = try_run<Steps<decltype(element), false, true, false, true>>(as_steps(rotary), launch);
    }
  });
  return ran;
}

void run(const HeadsProblem& problem, const Launch& launch) {
  with_element_type(problem.dtype, [&](auto element) {
    if (try_run_steps<decltype(element)>(problem, launch)) return;
    constexpr int kWarps = 8;
    const int64_t heads =
        problem.shape.count * (problem.query.count + problem.key.count + problem.value.count);
    launch_kernel(any_heads_kernel,
                  Grid{looping_blocks(ceil_div(heads, kWarps), launch), dim3(kWarpSize, kWarps)},
                  launch, AnyArguments{Overlap(launch, 1), 1.0F / problem.shape.width, problem});
  });
}

}  // namespace common_ops::gpu
