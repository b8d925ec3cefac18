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
  uint32_t is_partial = 0;  // the number and the mass are then too small

  __device__ void offer(uint32_t its_key, uint32_t its_column, float its_logit) {
    if (its_key < key || (its_key == key && its_column >= column)) return;
    key = its_key;
    column = its_column;
    logit = its_logit;
  }
  __device__ int32_t token() const { return key == 0 ? -1 : int32_t(column); }
  __device__ float score() const { return key == 0 ? -INFINITY : value_of_key(key); }

  static __device__ Tally in_warp(const Tally& mine) {
    if (!__any_sync(kWholeWarp, (mine.key | mine.count) != 0)) return mine;
    const Choice best = warp_best({mine.key, mine.column});
    const bool is_mine = mine.key == best.key && mine.column == best.place;
    return {best.key,
            best.place,
            float_from(warp_max(is_mine ? bits_of(mine.logit) : 0)),
            warp_sum(mine.count),
            warp_sum(mine.mass),
            warp_max(mine.is_partial)};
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
    bool is_thorough = false;
#pragma unroll 1
    while (true) {
      Tally mine;
      if (held.key != 0) weigh_roughly(mine, floor, is_thorough);
      find_best(mine, floor, bar);
      const Tally tally = team.reduce(mine, [](const Tally& each) { return Tally::in_warp(each); });
      if (held.key != 0 && !is_clearly_out(tally)) {
        is_thorough |= tally.is_partial;
        if (tally.is_partial) continue;
        if (stays(held.logit, tally)) return held.token();
      }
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
  // Finds the best token from `floor` up if its score reaches `bar`.
  __device__ void find_best(Tally& mine, float floor, float bar) const {
    const uint32_t lucky = tokens.chunks_from(floor, [&](float top, uint32_t chunk) {
      return !(rule.gap(top) + luck.lift_of(chunk) < bar);
    });
    tokens.read_together(lucky, [&](const auto& pack, uint32_t column) {
#pragma unroll
      for (int j = 0; j < Row::kSize; ++j) {
        const uint32_t score = rule.score(pack[j], column + j);
        mine.offer(pack[j] >= floor ? score : 0, column + j, pack[j]);
      }
    });
  }

  // Most of the row is above a token that is far out, and its chunks' largest logits show that
  // without a second reading. So a thread with many such chunks reads them only if it must.
  __device__ void weigh_roughly(Tally& mine, float floor, bool is_thorough) const {
    const auto mass_of = [&](float logit) { return rough_exp2(rule.gap(logit) * kLog2E); };
    uint32_t chunks = tokens.chunks_from(floor);
    mine.is_partial = !is_thorough && __popc(chunks) > 3;
#pragma unroll 1
    for (; mine.is_partial && chunks != 0; chunks &= chunks - 1) {
      ++mine.count;
      mine.mass += mass_of(tokens.top_of(__ffs(chunks) - 1));
    }
    tokens.read_again(chunks, [&](const auto& batch) {
      batch.for_each_near(floor, [&](float logit, uint32_t) {
        const float mass = mass_of(logit);
        mine.count += logit >= floor;
        mine.mass += logit >= floor ? mass : 0;
      });
    });
  }

  __device__ bool is_clearly_out(const Tally& larger) const {
    return larger.count >= rule.top_k() ||
           (rule.limits_mass() && larger.mass > rule.top_p() * survey.mass * (1 + 2 * doubt));
  }

  // For a token that is not clearly out.
  __device__ bool stays(float logit, const Tally& larger) const {
    if (!rule.limits_mass()) return true;
    const float least = rule.shares_top_k() ? larger.mass + rule.rough_mass(logit) : survey.mass;
    return larger.mass < rule.top_p() * least * (1 - 2 * doubt) || is_within_top_p(logit);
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
    tokens.read_again(tokens.chunks_from(floor), [&](const auto& batch) {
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
