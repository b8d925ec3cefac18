// Routing, a warp to a token. Softmax ranks the experts by their logits, which it could round to
// equal weights.
#include "gpu/launch.cuh"
#include "gpu/pack.cuh"
#include "gpu/warp.cuh"
#include "moe/problems.hpp"

namespace common_ops::gpu {
namespace {

constexpr int kMostWarps = 16;  // in a block
constexpr int kMostHeld = 16;   // experts in a lane

// All that the kernels need beside their tensors.
struct Rule {
  float softcap;
  float factor;
  float shared_weight;
  uint32_t k;
  uint32_t shared_experts;
  uint16_t groups;
  uint16_t kept_groups;
  bool renormalize;
  bool nan_first;

  explicit Rule(const RouterProblem& p)
      : softcap(p.softcap),
        factor(p.factor),
        shared_weight(p.shared_weight),
        k(p.k),
        shared_experts(p.shared_experts),
        groups(p.groups),
        kept_groups(p.kept_groups),
        renormalize(p.renormalize),
        nan_first(p.nan_first) {}

  __device__ float capped(float logit) const {
    return softcap * variant::tanh(variant::divide(logit, softcap));
  }

  // Of the result of an addition, in which the GPU has one NaN. Its key is the largest, or wraps
  // around to 1. No key is 0.
  __device__ uint32_t key_of(float value) const {
    const uint32_t bits = bits_of(value);
    return (bits ^ (static_cast<uint32_t>(int32_t(bits) >> 31) | kSignBit)) + key_shift();
  }
  __device__ float value_of(uint32_t key) const { return value_of_key(key - key_shift()); }

  __device__ float softmax_weight(float value, float top) const {
    return variant::exp(nan_first ? value - top : fmaxf(value, -INFINITY) - fmaxf(top, -kFloatMax));
  }
  __device__ float final_weight(float weight, float total) const {
    return variant::divide(weight, total == 0 ? 1 : total) * factor;
  }

  __device__ void store_shared_experts(uint32_t experts, float* weights, int32_t* ids) const {
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < shared_experts; i += kWarpSize) {
      weights[k + i] = shared_weight;
      ids[k + i] = experts + i;
    }
  }

 private:
  __device__ uint32_t key_shift() const { return nan_first ? 0 : 2; }
};

// An expert's key, and what its weight comes from: the sigmoid, or the softmax's exponent.
struct Expert {
  float value;
  uint32_t key;

  __device__ Expert(const Rule& rule, bool sigmoid, float logit, float bias)
      // Adding 0 makes -0 tie with +0.
      : value(sigmoid ? variant::times_sigmoid(1, logit) : logit + (bias + 0.0F)),
        key(rule.key_of(sigmoid ? value + bias : value)) {}
};

struct Arguments {
  const char* logits;
  const char* bias;
  int32_t logit_row_bytes;
  uint32_t tokens;
  uint32_t block_tokens;
  Overlap overlap;
  uint16_t experts;
  Dtype dtype;
  Dtype bias_dtype;
  float* weights;
  int32_t* ids;

  int32_t weights_stride;
  int32_t ids_stride;
  uint8_t group_lane_bits;
  uint8_t spare_bits;  // at the end of every key, that tell no two experts apart
  Rule rule;
};

struct TopTwo {
  uint32_t best = 0;
  uint32_t second = 0;

  __device__ void add(uint32_t key) {
    second = max(second, min(best, key));
    best = max(best, key);
  }
};

// Whether this lane's group stays. A group is 2^group_lane_bits neighbouring lanes.
template <int kHeld>
__device__ bool group_stays(const Arguments& arguments, const uint32_t (&keys)[kHeld]) {
  const Rule& rule = arguments.rule;
  TopTwo top{max(keys[0], keys[1]), min(keys[0], keys[1])};
#pragma unroll
  for (int i = 2; i < kHeld; ++i) top.add(keys[i]);
  const uint32_t bits = arguments.group_lane_bits;
  const uint32_t lanes = 1U << bits;
#pragma unroll
  for (int step = 1; step < kWarpSize / 2; step *= 2) {
    if (step >= lanes) break;
    const uint32_t second = __shfl_xor_sync(kWholeWarp, top.second, step);
    top.add(__shfl_xor_sync(kWholeWarp, top.best, step));
    top.second = max(top.second, second);
  }
  const uint32_t score = rule.key_of(rule.value_of(top.best) + rule.value_of(top.second));
  // A group's lanes each compare it with different others.
  const uint32_t mine = threadIdx.x >> bits;
  const uint32_t my_lanes = ((1U << lanes) - 1) << (mine << bits);
  uint32_t better = 0;
#pragma unroll 1
  for (uint32_t first = 0; first < rule.groups; first += 2 * lanes) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint32_t group = first + i * lanes + (threadIdx.x & (lanes - 1));
      const uint32_t other = __shfl_sync(kWholeWarp, score, group << bits);
      better += __popc(my_lanes & __ballot_sync(kWholeWarp, group < rule.groups &&
                                                                other > score - (group < mine)));
    }
  }
  return better < rule.kept_groups;
}

// Gives lane r the expert of rank r. A warp finds a minimum in one instruction, so each expert gets
// one word: its key's distance from the best, then its id. Keys too far away to fit wait for
// another pass, which is rare.
template <int kHeld>
__device__ uint32_t pick(uint32_t (&keys)[kHeld], uint32_t k, uint32_t spare_bits) {
  constexpr int kIdBits = kHeld == 2 ? 6 : kHeld == 4 ? 7 : kHeld == 8 ? 8 : 9;
  constexpr uint32_t kTooFar = ~0U >> kIdBits;
  uint32_t mine = 0;
  uint32_t picked = 0;
#pragma unroll 1
  while (true) {
    uint32_t top = ~0U;
    if (spare_bits == 0) {
      top = 0;
#pragma unroll
      for (const uint32_t key : keys) top = max(top, key);
      top = warp_max(top);
    }
    uint32_t words[kHeld];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const uint32_t distance = min((top - keys[i]) >> spare_bits, kTooFar);
      words[i] = (distance << kIdBits) + threadIdx.x * kHeld + i;
    }
    // Subtracting makes the words that were taken wrap around to the largest values.
    uint32_t minus_next = 0;
    const auto take = [&](uint32_t rank) {
      uint32_t least[2] = {words[0] + minus_next, words[1] + minus_next};
#pragma unroll
      for (int i = 2; i < kHeld; ++i) least[i % 2] = min(least[i % 2], words[i] + minus_next);
      minus_next += ~warp_min(min(least[0], least[1]));
      if (rank == threadIdx.x) mine = ~minus_next;
    };
    constexpr int kUsualK = 8;
    if (picked == 0 && k == kUsualK) {
#pragma unroll
      for (uint32_t rank = 0; rank < kUsualK; ++rank) take(rank);
    } else {
#pragma unroll 1
      for (uint32_t rank = picked; rank < k; ++rank) take(rank);
    }
    if (~minus_next >> kIdBits < kTooFar) return mine % (1U << kIdBits);
    picked = __popc(__ballot_sync(kWholeWarp, threadIdx.x < k && mine >> kIdBits < kTooFar));
#pragma unroll
    for (int i = 0; i < kHeld; ++i) keys[i] = words[i] >> kIdBits < kTooFar ? 0 : keys[i];
  }
}

// `address` is that of the row.
template <int kCount>
__device__ void load_held(const char* address, uint32_t first, Dtype dtype,
                          float (&values)[kCount]) {
  if (dtype == Dtype::kFloat32) {
    load_floats(reinterpret_cast<const float*>(address) + first, values);
  } else if (dtype == Dtype::kBfloat16) {
    load_floats(reinterpret_cast<const Bfloat16*>(address) + first, values);
  } else {
    load_floats(reinterpret_cast<const Float16*>(address) + first, values);
  }
}

// A lane holds kHeld neighbouring experts, or none.
template <int kHeld, bool kSigmoid>
__global__ void __launch_bounds__(kMostWarps* kWarpSize) router_kernel(const Arguments arguments) {
  __shared__ __align__(16) float stash[kMostWarps][kWarpSize * kHeld];
  const Rule& rule = arguments.rule;
  const uint32_t number = blockIdx.x * arguments.block_tokens + threadIdx.y;
  if (number >= arguments.tokens) return;
  const int64_t token = int32_t(number);
  const bool holds = threadIdx.x * kHeld < arguments.experts;
  const uint32_t first = holds ? threadIdx.x * kHeld : 0;
  const char* logits = arguments.logits + token * arguments.logit_row_bytes;

  if (arguments.overlap.should_prefetch())
    gpu::prefetch(logits + first * (arguments.dtype == Dtype::kFloat32 ? 4 : 2));
  float biases[kHeld] = {};
  if (arguments.bias != nullptr) {
    arguments.overlap.await_weights();
    load_held(arguments.bias, first, arguments.bias_dtype, biases);
  }
  arguments.overlap.await_earlier_kernels();

  float values[kHeld];
  load_held(logits, first, arguments.dtype, values);
  if (!kSigmoid && rule.softcap != 0) {
#pragma unroll
    for (float& value : values) value = rule.capped(value);
  }
  uint32_t keys[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    const Expert expert(rule, kSigmoid, values[i], biases[i]);
    keys[i] = expert.key;
    stash[threadIdx.y][threadIdx.x * kHeld + i] = values[i] = expert.value;
  }

  float top = 0;
  float total = 1;
  if (!kSigmoid && !rule.renormalize) {
    uint32_t best = 0;
#pragma unroll
    for (const uint32_t key : keys) best = max(best, key);
    top = rule.value_of(warp_max(best));
    total = 0;
#pragma unroll
    for (const float value : values) total += rule.softmax_weight(value, top);
    total = warp_sum(holds ? total : 0);
  }
  const bool stays = rule.groups == 1 || group_stays(arguments, keys);
#pragma unroll
  for (uint32_t& key : keys) key = holds && stays ? key : 0;
  __syncwarp();
  const uint32_t id = pick(keys, rule.k, kSigmoid ? 0 : arguments.spare_bits);

  float* weights = arguments.weights + token * arguments.weights_stride;
  int32_t* ids = arguments.ids + token * arguments.ids_stride;
  const bool has_pick = threadIdx.x < rule.k;
  float weight = stash[threadIdx.y][id];
  if (has_pick) ids[threadIdx.x] = id;
  if constexpr (!kSigmoid) {
    const float best = __shfl_sync(kWholeWarp, weight, 0);
    weight = rule.softmax_weight(weight, rule.renormalize ? best : top);
  }
  if (rule.renormalize) {
    total = rule.k <= 8 ? lanes_sum(has_pick ? weight : 0, 8) : warp_sum(has_pick ? weight : 0);
  }
  if (has_pick) weights[threadIdx.x] = rule.final_weight(weight, total);
  rule.store_shared_experts(arguments.experts, weights, ids);
}

struct AnyArguments {
  Overlap overlap;
  Rule rule;
  RouterProblem problem;
};

// The best of `count` places that ranks after `last`.
template <class KeyAt>
__device__ Choice next_best(Choice last, uint32_t count, KeyAt key_at) {
  Choice best{0, 0};
#pragma unroll 1
  for (uint32_t place = threadIdx.x; place < count; place += kWarpSize) {
    const uint32_t key = key_at(place);
    const bool is_after = key < last.key || (key == last.key && place + 1 > last.place + 1);
    if (is_after && key > best.key) best = {key, place};
  }
  return warp_best(best);
}

// Serves any number of experts, groups and picks, by working the keys out again for each pick.
__global__ void __launch_bounds__(kMostWarps* kWarpSize)
    any_router_kernel(const AnyArguments arguments) {
  const Rule& rule = arguments.rule;
  __shared__ bool kept_groups[kMostWarps][kMostExpertGroups];
  const RouterProblem& problem = arguments.problem;
  const RowIndex token{int64_t{blockIdx.x} * blockDim.y + threadIdx.y, 0};
  if (token.outer >= problem.shape.count) return;
  const uint32_t experts = problem.shape.width;
  const uint32_t group_size = experts / problem.groups;
  float* weights = row_start<float>(problem.weights, token);
  int32_t* ids = row_start<int32_t>(problem.ids, token);
  const auto expert_at = [&](uint32_t id) {
    const float logit =
        load_float(problem.logits.data, problem.dtype, offset_of(problem.logits, token) + id);
    return Expert(rule, problem.sigmoid, problem.softcap != 0 ? rule.capped(logit) : logit,
                  problem.bias.data != nullptr ? load_float(problem.bias, id) : 0);
  };
  constexpr Choice kNothingYet{~0U, ~0U};
  arguments.overlap.await_earlier_kernels();

  bool* kept = kept_groups[threadIdx.y];
  for (int group = threadIdx.x; group < problem.groups; group += kWarpSize)
    kept[group] = problem.groups == 1;
  __syncwarp();
  Choice choice = kNothingYet;
  for (int rank = 0; problem.groups > 1 && rank < problem.kept_groups; ++rank) {
    choice = next_best(choice, problem.groups, [&](uint32_t group) {
      TopTwo top;
#pragma unroll 1
      for (uint32_t i = 0; i < group_size; ++i) top.add(expert_at(group * group_size + i).key);
      return rule.key_of(rule.value_of(top.best) +
                         (group_size > 1 ? rule.value_of(top.second) : 0));
    });
    if (threadIdx.x == 0) kept[choice.place] = true;
  }
  __syncwarp();

  // Lane i keeps ranks i, i + 32, ... in the outputs until the total is known.
  const bool over_all = !problem.sigmoid && !problem.renormalize;
  float top = 0;
  if (over_all) {
    top = rule.value_of(
        next_best(kNothingYet, experts, [&](uint32_t id) { return expert_at(id).key; }).key);
  }
  float total = 0;
  choice = kNothingYet;
  for (int rank = 0; rank < problem.k; ++rank) {
    choice = next_best(choice, experts,
                       [&](uint32_t id) { return kept[id / group_size] ? expert_at(id).key : 0; });
    if (rank == 0 && !over_all) top = rule.value_of(choice.key);
    if (rank % kWarpSize != threadIdx.x) continue;
    const float value = expert_at(choice.place).value;
    total += weights[rank] = problem.sigmoid ? value : rule.softmax_weight(value, top);
    ids[rank] = choice.place;
  }
  if (over_all) {
    total = 0;
#pragma unroll 1
    for (uint32_t id = threadIdx.x; id < experts; id += kWarpSize) {
      total += rule.softmax_weight(expert_at(id).value, top);
    }
  }
  total = over_all || problem.renormalize ? warp_sum(total) : 1;
  for (int rank = threadIdx.x; rank < problem.k; rank += kWarpSize) {
    weights[rank] = rule.final_weight(weights[rank], total);
  }
  rule.store_shared_experts(experts, weights, ids);
}

// Takes the fewest experts to a lane that the problem allows.
template <int kHeld = 2>
void run_fitting(const RouterProblem& problem, const Grid& grid, const Launch& launch) {
  if constexpr (kHeld > kMostHeld) {
    launch_kernel(any_router_kernel, grid, launch,
                  AnyArguments{Overlap(launch), Rule(problem), problem});
  } else {
    const auto is_aligned = [](const Rows& rows, Dtype dtype) {
      return rows_aligned(rows, size_of(dtype), min(kHeld, kPackBytes / size_of(dtype)));
    };
    const int64_t group_size = problem.shape.width / problem.groups;
    const int64_t row_bytes = problem.logits.outer_stride * size_of(problem.dtype);
    if (problem.shape.width > kHeld * kWarpSize || group_size % kHeld != 0 ||
        (problem.groups > 1 && !is_power_of_two(group_size)) || problem.k > kWarpSize ||
        !is_aligned(problem.logits, problem.dtype) ||
        !fits_narrow_index(problem.shape.count | abs(row_bytes)) ||
        !has_narrow_stride(problem.weights) || !has_narrow_stride(problem.ids) ||
        !is_aligned({const_cast<void*>(problem.bias.data)}, problem.bias.dtype)) {
      return run_fitting<2 * kHeld>(problem, grid, launch);
    }
    // The last 13 bits of a widened fp16 or bf16 are zeros, if its key is not shifted.
    const bool ranks_raw_halves = size_of(problem.dtype) == 2 && problem.nan_first &&
                                  problem.softcap == 0 && problem.bias.data == nullptr;
    launch_kernel(
        problem.sigmoid ? router_kernel<kHeld, true> : router_kernel<kHeld, false>, grid, launch,
        Arguments{static_cast<const char*>(problem.logits.data),
                  static_cast<const char*>(problem.bias.data), int32_t(row_bytes),
                  uint32_t(problem.shape.count), grid.block.y,
                  Overlap(launch, grid.blocks,
                          grid.block.y *
                              ceil_div(problem.shape.width * size_of(problem.dtype), kPackBytes)),
                  uint16_t(problem.shape.width), problem.dtype, problem.bias.dtype,
                  static_cast<float*>(problem.weights.data),
                  static_cast<int32_t*>(problem.ids.data), int32_t(problem.weights.outer_stride),
                  int32_t(problem.ids.outer_stride), uint8_t(log2_ceil(group_size / kHeld)),
                  uint8_t(ranks_raw_halves ? 13 : 0), Rule(problem)});
  }
}

}  // namespace

void run(const RouterProblem& problem, const Launch& launch) {
  const int threads = launch.tuning().flat_block(problem.shape.count * kWarpSize, false);
  const int tokens = min(threads / kWarpSize, kMostWarps);
  run_fitting(problem, Grid{ceil_div(problem.shape.count, tokens), dim3(kWarpSize, tokens)},
              launch);
}

}  // namespace common_ops::gpu
