// Drawing by tries, which serves any settings.
#pragma once

#include "sampling/luck.cuh"

namespace common_ops::gpu::sampling {

// Of the tokens from some floor up: the best-scored one, their number and their rounded mass.
struct __align__(16) Tally {
  uint32_t key = 0;  // 0 is none
  uint32_t column = 0;
  float logit = 0;
  uint32_t count = 0;
  float mass = 0;

  __device__ void offer(uint32_t its_key, uint32_t its_column, float its_logit) {
    if (its_key < key || (its_key == key && its_column >= column)) return;
    key = its_key;
    column = its_column;
    logit = its_logit;
  }
  __device__ int32_t token() const { return key == 0 ? -1 : int32_t(column); }
  __device__ float score() const { return key == 0 ? -INFINITY : value_of_key(key); }

  static __device__ Tally in_warp(const Tally& mine) {
    const Choice best = warp_best({mine.key, mine.column});
    const bool is_mine = mine.key == best.key && mine.column == best.place;
    return {best.key, best.place, float_from(warp_max(is_mine ? bits_of(mine.logit) : 0)),
            warp_sum(mine.count), warp_sum(mine.mass)};
  }
};

// A number of tokens, and their mass in units of Rule::mass.
struct __align__(16) Weight {
  uint32_t count = 0;
  uint64_t mass = 0;
};

// The least logit over a finite one. Fast math takes subnormal numbers for zero.
__device__ inline float next_above(float logit) {
  const float next = value_of_key(rank_key(logit) + 1);
  return next > logit ? next : logit < 0 ? 0 : 0x1p-126F;
}

// A team's draw from a row that it has surveyed.
template <class Row>
struct Tries {
  Team& team;
  const Rule& rule;
  const RowTokens<Row>& tokens;
  const Luck& luck;
  const Survey& survey;
  float doubt;

  // `bar` is a guess at a score that the best token reaches, or -inf to score every token.
  __device__ int32_t draw(float bar) const {
    // The runner-up is further behind in one try of fifty, which costs another round.
    constexpr float kLead = 4;
    const bool has_luck = bar > -INFINITY;
    float floor = rule.floor();
    Tally held;  // the best token below the floor, until the larger ones are weighed
#pragma unroll 1
    while (true) {
      const Tally tally = tally_from(floor, bar, held.key != 0);
      if (held.key != 0 && stays(held.logit, tally)) return held.token();
      held = {};
      if (tally.score() < bar) {
        bar = tally.score();
        continue;
      }
      if (!rule.limits_anything() || tally.key == 0 || tally.logit == survey.top)
        return tally.token();
      held = tally;
      floor = next_above(held.logit);
      if (has_luck) bar = held.score() - kLead;
    }
  }

 private:
  // Finds the best token if its score reaches `bar`.
  __device__ Tally tally_from(float floor, float bar, bool weighs) const {
    const uint32_t chunks = tokens.chunks_from(floor);
    uint32_t lucky = 0;
#pragma unroll 1
    for (uint32_t left = chunks; left != 0; left &= left - 1) {
      const uint32_t chunk = __ffs(left) - 1;
      if (!(rule.gap(tokens.top_of(chunk)) + luck.lift_of(chunk) < bar)) lucky |= 1U << chunk;
    }
    Tally mine;
    tokens.read_again(weighs ? chunks : lucky, [&](const auto& batch, uint32_t chunk) {
      if (weighs) {
        float masses[2] = {};
        int turn = 0;
        batch.for_each([&](float logit, uint32_t) {
          const float mass = rough_exp2(rule.gap(logit) * kLog2E);
          mine.count += logit >= floor;
          masses[++turn % 2] += logit >= floor ? mass : 0;
        });
        mine.mass += masses[0] + masses[1];
      }
      if ((lucky >> chunk & 1) == 0) return;
      batch.for_each_near(floor, [&](float logit, uint32_t column) {
        const uint32_t score = rule.score(logit, column);
        mine.offer(logit >= floor ? score : 0, column, logit);
      });
    });
    return team.reduce(mine, [](const Tally& each) { return Tally::in_warp(each); });
  }

  __device__ bool stays(float logit, const Tally& larger) const {
    if (larger.count >= rule.top_k()) return false;
    if (!rule.limits_mass()) return true;
    const float least = rule.shares_top_k() ? larger.mass + rule.rough_mass(logit) : survey.mass;
    if (larger.mass < rule.top_p() * least * (1 - 2 * doubt)) return true;
    if (larger.mass > rule.top_p() * survey.mass * (1 + 2 * doubt)) return false;
    return is_within_top_p(logit);
  }

  // For a token within top_k. The total that top_p is a share of is the mass from some floor up,
  // between `low` and `high`. That range is halved until all of it gives the same answer.
  __device__ bool is_within_top_p(float logit) const {
    float low = rule.faintest();
    float high = next_above(logit);
    double larger = 0;
    double least = 0;
    double most = 0;
    float floor = high;
#pragma unroll 1
    for (int step = 0;; ++step) {
      const Weight weight = weigh_from(floor);
      if (step == 0) larger = weight.mass;
      if (step == 1 || weight.count >= rule.top_k()) {
        low = floor;
        most = weight.mass;
      } else {
        high = floor;
        least = weight.mass;
      }
      floor = step == 0 ? low : low / 2 + high / 2;
      if (step == 0) continue;
      const bool may_stay = larger < rule.top_p() * most;
      const bool is_clear = !may_stay || !rule.shares_top_k() || larger < rule.top_p() * least;
      if (is_clear || !(floor > low && floor < high)) return may_stay;
    }
  }

  __device__ Weight weigh_from(float floor) const {
    Weight mine;
    tokens.read_again(tokens.chunks_from(floor), [&](const auto& batch, uint32_t) {
      batch.for_each_near(floor, [&](float logit, uint32_t) {
        const uint64_t mass = rule.mass(logit);
        mine.count += logit >= floor;
        mine.mass += logit >= floor ? mass : 0;
      });
    });
    return team.reduce(
        mine, [](const Weight& each) { return Weight{warp_sum(each.count), warp_sum(each.mass)}; });
  }
};

}  // namespace common_ops::gpu::sampling
