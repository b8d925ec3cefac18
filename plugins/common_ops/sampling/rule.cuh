// What decides a row's token: its settings, and each token's mass and noisy score.
#pragma once

#include "sampling/team.cuh"

namespace common_ops::gpu::sampling {

constexpr int32_t kUndecided = -2;

struct Arguments {
  LogitRows rows;
  Divider<uint32_t> places;  // of a block: its row and its rank
  uint32_t blocks;           // of a row
  uint32_t block_bits;       // a shortlist takes only a power of two of them
  Overlap overlap;
  bool may_need_row_mass;  // for a shortlist
  float mass_unit;         // the largest token's mass, as large as lets a row's sum fit 63 bits
  float doubt;             // far more than the relative error of a rounded sum of masses
  SampleProblem problem;
};

// ~0 if there is no limit.
__device__ inline uint32_t top_k_of(const SampleProblem& problem, int64_t row) {
  const int64_t k = integer_of(problem.top_k, row);
  return k > 0 && k < problem.shape.width ? k : ~0U;
}

// A row's settings but for the temperature, in shared memory.
struct Settings {
  uint64_t seed;
  uint32_t position;
  uint32_t top_k;
  float top_p;
  float min_p;

  // Each may be in a tensor of its own, so a different warp fetches each. A barrier must follow.
  __device__ void load(const SampleProblem& problem, int64_t row) {
    if (threadIdx.x == 1 * kWarpSize) seed = integer_of(problem.seeds, row);
    if (threadIdx.x == 2 * kWarpSize) position = integer_of(problem.positions, row);
    if (threadIdx.x == 3 * kWarpSize) top_p = real_of(problem.top_p, row);
    if (threadIdx.x == 4 * kWarpSize) min_p = real_of(problem.min_p, row);
    if (threadIdx.x == 5 * kWarpSize) top_k = top_k_of(problem, row);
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
  __device__ Rule(const Arguments& arguments, const Settings& settings, float temperature,
                  float top)
      : hash_(settings.seed, settings.position),
        temperature_(temperature),
        coldness_(coldness_of(temperature)),
        top_p_(settings.top_p),
        min_p_(settings.min_p),
        mass_unit_(arguments.mass_unit),
        top_k_(settings.top_k),
        top_(top),
        top_k_first_(arguments.problem.top_k_first) {}

  __device__ uint32_t top_k() const { return top_k_; }
  __device__ float top_p() const { return top_p_; }
  __device__ bool limits_mass() const { return top_p_ < 1; }
  __device__ bool limits_anything() const { return limits_mass() || top_k_ != ~0U; }
  // Whether top_p is a share of the mass that top_k leaves, and not of the whole row's.
  __device__ bool shares_top_k() const { return top_k_first_ && limits_mass() && top_k_ != ~0U; }

  // Below this, Rule::mass is 0.
  __device__ float faintest() const { return fmaxf(top_ - 64 * temperature_, -kFloatMax); }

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

  // The score without its noise.
  __device__ float gap(float logit) const {
    return logit == top_ ? 0 : __fmul_rn(fmaxf(logit - top_, -kFloatMax), coldness_);
  }

 private:
  ColumnHash hash_;
  float temperature_;
  float coldness_;
  float top_p_;
  float min_p_;
  float mass_unit_;
  uint32_t top_k_;
  float top_;
  bool top_k_first_;
};

}  // namespace common_ops::gpu::sampling
