// Drawing by tries, which serves any settings.
#pragma once

#include "sampling/rule.cuh"

namespace common_ops::gpu::sampling {

// A number of tokens, and their mass.
struct Weight {
  uint32_t count = 0;
  uint64_t mass = 0;

  __device__ uint4 words() const { return {count, uint32_t(mass), uint32_t(mass >> 32)}; }
  static __device__ Weight from(uint4 words) {
    return {words.x, words.y | uint64_t{words.z} << 32};
  }
  static __device__ uint4 in_warp(uint4 mine) {
    return Weight{warp_sum(mine.x), warp_sum(from(mine).mass)}.words();
  }
};

// The whole row's mass lies between these, in units of Rule::mass.
struct Total {
  double least;
  double most;
};

// `tokens(floor, visit)` calls `visit(logit, column)` for this thread's tokens from `floor` up.
template <class Tokens>
__device__ Weight weigh(Team& team, const Rule& rule, Tokens tokens, float floor) {
  Weight mine;
  tokens(floor, [&](float logit, uint32_t) {
    ++mine.count;
    if (rule.limits_mass()) mine.mass += rule.mass(logit);
  });
  return Weight::from(
      team.reduce(mine.words(), [](uint4 words) { return Weight::in_warp(words); }));
}

// The least logit over a finite one. Fast math takes subnormal numbers for zero.
__device__ inline float next_above(float logit) {
  const float next = value_of_key(rank_key(logit) + 1);
  return next > logit ? next : logit < 0 ? 0 : 0x1p-126F;
}

// Returns kUndecided if `total` is too rough to tell.
template <class Tokens>
__device__ int32_t draw(Team& team, const Rule& rule, Tokens tokens, float floor, float top,
                        Total total) {
#pragma unroll 1
  while (true) {
    Best best;
    tokens(floor, [&](float logit, uint32_t column) {
      best.offer(rule.score(logit, column), column, logit);
    });
    best.words = team.reduce(best.words, [](uint4 words) { return Best::in_warp(words); });
    if (!rule.limits_anything() || best.token() < 0 || best.logit() == top) return best.token();

    floor = next_above(best.logit());
    const Weight larger = weigh(team, rule, tokens, floor);
    if (larger.count >= rule.top_k()) continue;
    const auto mass = static_cast<double>(larger.mass);
    if (!rule.limits_mass() || mass < rule.top_p() * total.least) return best.token();
    if (!(mass >= rule.top_p() * total.most)) return kUndecided;
  }
}

}  // namespace common_ops::gpu::sampling
