// topk_softmax, a warp to a token. Experts are ranked by their logits, which the softmax could
// round to equal weights.
#include "gpu/launch.cuh"
#include "gpu/pack.cuh"
#include "gpu/warp.cuh"
#include "variant_math.cuh"

namespace common_ops::gpu {
namespace {

struct Arguments {
  RouterProblem problem;
  Overlap overlap;
};

struct Choice {
  uint32_t key;
  uint32_t expert;
};

__device__ float logit_of(uint32_t key) {
  return float_from((key & kSignBit) != 0 ? key & ~kSignBit : ~key);
}

// A lane's share of one token's experts, as rank keys: kHeld of them in registers, or with
// kHeld = 0 any number, computed again on each visit.
template <int kHeld>
class LaneExperts {
 public:
  __device__ LaneExperts(const RouterProblem& problem, int64_t offset)
      : problem_(problem), offset_(offset) {
    // Lanes past the end read the last expert, so that no branch comes between the loads.
    const uint32_t last = problem.shape.width - 1;
    float logits[kHeld + 1];
    float biases[kHeld + 1];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) biases[i] = bias(min(held_expert(i), last));
    const auto load_all = [&](Dtype dtype) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) logits[i] = logit(min(held_expert(i), last), dtype);
    };
    if (problem.dtype == Dtype::kFloat32) {
      load_all(Dtype::kFloat32);
    } else if (problem.dtype == Dtype::kFloat16) {
      load_all(Dtype::kFloat16);
    } else {
      load_all(Dtype::kBfloat16);
    }
    if (problem.softcap != 0) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) logits[i] = capped(logits[i]);
    }
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      keys_[i] = held_expert(i) <= last ? rank_key(logits[i] + biases[i]) : 0;
    }
  }

  // Visits in order of rising expert. Key 0 is padding.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    if constexpr (kHeld > 0) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) visit(keys_[i], held_expert(i));
    } else {
#pragma unroll 1
      for (uint32_t expert = threadIdx.x; expert < problem_.shape.width; expert += kWarpSize) {
        const float raw = logit(expert, problem_.dtype);
        visit(rank_key((problem_.softcap != 0 ? capped(raw) : raw) + bias(expert)), expert);
      }
    }
  }

  // The best expert of the whole warp that ranks no better than `start`.
  __device__ Choice best_from(Choice start) const {
    Choice best{0, 0};
    for_each([&](uint32_t key, uint32_t expert) {
      const uint32_t most = start.key - (expert < start.expert ? 1 : 0);
      const uint32_t candidate = key <= most ? key : 0;
      best.expert = candidate > best.key ? expert : best.expert;
      best.key = max(best.key, candidate);
    });
    const uint32_t key = warp_max(best.key);
    return {key, warp_min(best.key == key ? best.expert : ~0U)};
  }

 private:
  static __device__ uint32_t held_expert(int i) { return threadIdx.x + i * kWarpSize; }
  __device__ float logit(uint32_t expert, Dtype dtype) const {
    return load_float(problem_.logits.data, dtype, offset_ + expert);
  }
  __device__ float bias(uint32_t expert) const {
    return problem_.bias != nullptr ? problem_.bias[expert] : 0;
  }
  __device__ float capped(float logit) const {
    return problem_.softcap * variant::tanh(variant::divide(logit, problem_.softcap));
  }

  const RouterProblem& problem_;
  int64_t offset_;
  uint32_t keys_[kHeld + 1];
};

template <int kHeld>
__global__ void router_kernel(const Arguments arguments) {
  const RouterProblem& problem = arguments.problem;
  const RowIndex token{int64_t{blockIdx.x} * blockDim.y + threadIdx.y, 0};
  if (token.outer >= problem.shape.count) return;
  const int64_t offset = offset_of(problem.logits, token);
  const int64_t sector = threadIdx.x * 32;
  if (arguments.overlap.should_prefetch() &&
      sector < problem.shape.width * size_of(problem.dtype)) {
    variant::prefetch(static_cast<char*>(problem.logits.data) + offset * size_of(problem.dtype) +
                      sector);
  }
  arguments.overlap.await_earlier_kernels();

  const LaneExperts<kHeld> experts(problem, offset);
  Choice choice = experts.best_from({~0U, 0});
  const float top = logit_of(choice.key);
  const auto weight_of = [&](uint32_t key) {
    return key != 0 ? variant::exp(logit_of(key) - top) : 0;
  };
  float* weights = row_start<float>(problem.weights, token);
  int32_t* ids = row_start<int32_t>(problem.ids, token);

  // Lane i takes ranks i, i + 32, ...; its first stays in a register until the total is known.
  float first_weight = 0;
  float total = 0;
#pragma unroll 1
  for (uint32_t base = 0; base < problem.k; base += kWarpSize) {
    const uint32_t count = min(problem.k - base, kWarpSize);
    Choice mine{0, 0};
#pragma unroll 1
    for (uint32_t lane = 0; lane < count; ++lane) {
      if (base + lane > 0) choice = experts.best_from({choice.key, choice.expert + 1});
      if (lane == threadIdx.x) mine = choice;
    }
    const float weight = weight_of(mine.key);
    total += weight;
    if (base == 0) first_weight = weight;
    if (threadIdx.x < count) ids[base + threadIdx.x] = mine.expert;
    if (threadIdx.x < count && base > 0) weights[base + threadIdx.x] = weight;
  }
  if (!problem.renormalize) {
    total = 0;
    experts.for_each([&](uint32_t key, uint32_t) { total += weight_of(key); });
  }
  total = warp_sum(total);
#pragma unroll 1
  for (uint32_t rank = threadIdx.x; rank < problem.k; rank += kWarpSize) {
    weights[rank] = variant::divide(rank < kWarpSize ? first_weight : weights[rank], total);
  }
}

}  // namespace

void run(const RouterProblem& problem, const Launch& launch) {
  const int64_t per_lane = ceil_div(problem.shape.width, kWarpSize);
  const auto kernel = per_lane <= 1    ? router_kernel<1>
                      : per_lane <= 4  ? router_kernel<4>
                      : per_lane <= 8  ? router_kernel<8>
                      : per_lane <= 16 ? router_kernel<16>
                                       : router_kernel<0>;
  const int block =
      variant::flat_block(problem.shape.count * kWarpSize, true, launch.device.multiprocessors);
  const int tokens = block / kWarpSize;
  launch_kernel(kernel, Grid{ceil_div(problem.shape.count, tokens), dim3(kWarpSize, tokens)},
                launch, Arguments{problem, Overlap(launch, block)});
}

}  // namespace common_ops::gpu
