// What decides a row's token: its settings, and each token's mass and noisy score.
#pragma once

#include "sampling/team.cuh"

namespace common_ops::gpu::sampling {

constexpr int32_t kUndecided = -2;

struct Arguments {
  LogitRows rows;
  uint32_t block_bits;
  Overlap overlap;
  bool may_limit_mass;
  float mass_unit;  // the largest token's mass, as large as lets a row's sum fit 63 bits
  float doubt;      // far more than the relative error of a rounded sum of masses
  SampleProblem problem;
};

// A row's settings but for the temperature, in shared memory.
struct Settings {
  uint64_t seed;
  uint32_t position;
  uint32_t top_k;  // ~0 if there is no limit
  float top_p;
  float min_p;

  // Each may be in a tensor of its own, so a different warp fetches each. A barrier must follow.
  __device__ void load(const SampleProblem& problem, int64_t row) {
    if (threadIdx.x == 1 * kWarpSize) seed = integer_of(problem.seeds, row);
    if (threadIdx.x == 2 * kWarpSize) position = integer_of(problem.positions, row);
    if (threadIdx.x == 3 * kWarpSize) top_p = real_of(problem.top_p, row);
    if (threadIdx.x == 4 * kWarpSize) min_p = real_of(problem.min_p, row);
    if (threadIdx.x == 5 * kWarpSize) {
      const int64_t k = integer_of(problem.top_k, row);
      top_k = k > 0 && k < problem.shape.width ? k : ~0U;
    }
  }
};

__device__ inline float coldness_of(float temperature) {
  return fminf(variant::divide(1, temperature), kFloatMax);
}

// -log(-log(u)), for u = hash / (2^32 - 1).
__device__ inline float gumbel_noise(uint32_t hash) {
  // The winners have u near 1, where only 1 - u is accurate.
  const float rest = __fmul_rn(static_cast<float>(~hash), 0x1p-32F);
  float series = 1 / 7.0F;
#pragma unroll
  for (int n = 6; n > 0; --n) series = fmaf(series, rest, 1.0F / n);
  const float direct = -variant::log(__fmul_rn(static_cast<float>(hash), 0x1p-32F));
  return -variant::log(fmaxf(rest < 0.125F ? __fmul_rn(rest, series) : direct, 0x1p-32F));
}

// One row's settings, and what follows from its largest logit.
class Rule {
 public:
  __device__ Rule(const Settings& settings, float temperature, float top, float mass_unit)
      : hash_(settings.seed, settings.position),
        temperature_(temperature),
        coldness_(coldness_of(temperature)),
        top_p_(settings.top_p),
        min_p_(settings.min_p),
        mass_unit_(mass_unit),
        top_k_(settings.top_k),
        top_(top) {}

  __device__ uint32_t top_k() const { return top_k_; }
  __device__ float top_p() const { return top_p_; }
  __device__ bool limits_mass() const { return top_p_ < 1; }
  __device__ bool limits_anything() const { return limits_mass() || top_k_ != ~0U; }

  // The least logit that min_p allows.
  __device__ float floor() const {
    if (top_ == INFINITY || min_p_ >= 1) return top_;
    return min_p_ > 0 ? fmaxf(fmaf(temperature_, variant::log(min_p_), top_), -kFloatMax)
                      : -kFloatMax;
  }

  __device__ float rough_mass(float logit) const { return variant::exp(gap(logit)); }
  __device__ uint64_t mass(float logit) const {
    return __float2ull_rn(__fmul_rn(rough_mass(logit), mass_unit_));
  }

  // As a rank key.
  __device__ uint32_t score(float logit, uint32_t column) const {
    return rank_key(__fadd_rn(gap(logit), gumbel_noise(hash_(column))));
  }

 private:
  __device__ float gap(float logit) const {
    return logit == top_ ? 0 : __fmul_rn(fmaxf(logit - top_, -kFloatMax), coldness_);
  }

  ColumnHash hash_;
  float temperature_;
  float coldness_;
  float top_p_;
  float min_p_;
  float mass_unit_;
  uint32_t top_k_;
  float top_;
};

// The best token so far, as {key, column, logit}. Key 0 is none.
struct Best {
  uint4 words{};

  __device__ void offer(uint32_t key, uint32_t column, float logit) {
    if (key > words.x || (key == words.x && column < words.y))
      words = {key, column, bits_of(logit)};
  }
  __device__ int32_t token() const { return words.x == 0 ? -1 : int32_t(words.y); }
  __device__ float logit() const { return float_from(words.z); }

  static __device__ uint4 in_warp(uint4 mine) {
    const Choice best = warp_best({mine.x, mine.y});
    return {best.key, best.place,
            warp_max(mine.x == best.key && mine.y == best.place ? mine.z : 0)};
  }
};

}  // namespace common_ops::gpu::sampling
