#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "cpu/math.hpp"
#include "cpu/rows.hpp"
#include "moe/problems.hpp"

namespace common_ops::cpu {
namespace {

using Keys = std::vector<uint32_t>;

// Orders the experts. 0 is left for those that are out.
uint32_t expert_key(const RouterProblem& problem, float value) {
  const uint32_t nan_key = problem.nan_first ? ~0U : 1;
  return is_nan(value) ? nan_key : rank_key(value);
}

// Orders groups by the sum of their two best keys. `second` is 0 in a group of one.
uint32_t group_key(uint32_t best, uint32_t second) {
  const float sum = value_of_key(best) + (second == 0 ? 0 : value_of_key(second));
  return is_nan(sum) ? 1 : rank_key(sum);
}

// The places of the `count` largest keys, largest first. The lower place wins a tie.
std::vector<int32_t> best_of(const Keys& keys, int count) {
  std::vector<int32_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + count, order.end(), [&](int32_t a, int32_t b) {
    return keys[a] != keys[b] ? keys[a] > keys[b] : a < b;
  });
  order.resize(count);
  return order;
}

Keys within_best_groups(const RouterProblem& problem, const Keys& keys) {
  const int64_t size = problem.shape.width / problem.groups;
  Keys scores(problem.groups);
  for (int group = 0; group < problem.groups; ++group) {
    uint32_t best[2] = {};
    std::partial_sort_copy(keys.begin() + group * size, keys.begin() + (group + 1) * size, best,
                           best + 2, std::greater<>());
    scores[group] = group_key(best[0], best[1]);
  }
  Keys kept(keys.size());
  for (const int32_t group : best_of(scores, problem.kept_groups)) {
    std::copy_n(keys.begin() + group * size, size, kept.begin() + group * size);
  }
  return kept;
}

// Relative to the value whose key is `top`.
void exponentiate(const RouterProblem& problem, Values& values, uint32_t top) {
  const float largest =
      problem.nan_first ? value_of_key(top) : std::fmax(value_of_key(top), -kFloatMax);
  for (float& value : values) {
    value = is_nan(value) && !problem.nan_first ? 0 : std::exp(value - largest);
  }
}

}  // namespace

void run(const RouterProblem& problem, ThisThread) {
  Values values(problem.shape.width);
  Values bias(values.size());
  Keys keys(values.size());
  if (problem.bias.data != nullptr) Row(problem.bias).read(bias);
  for (int64_t token = 0; token < problem.shape.count; ++token) {
    const RowIndex index{token, 0};
    Row(problem.logits, problem.dtype, index).read(values);
    for (size_t i = 0; i < values.size(); ++i) {
      const float cap = problem.softcap;
      const float logit = cap != 0 ? cap * std::tanh(values[i] / cap) : values[i];
      values[i] = problem.sigmoid ? 1 / (1 + std::exp(-logit)) : logit + bias[i];
      keys[i] = expert_key(problem, problem.sigmoid ? values[i] + bias[i] : values[i]);
    }
    std::vector<int32_t> ids =
        best_of(problem.groups > 1 ? within_best_groups(problem, keys) : keys, problem.k);
    if (!problem.sigmoid) {
      const uint32_t top = *std::max_element(keys.begin(), keys.end());
      exponentiate(problem, values, problem.renormalize ? keys[ids[0]] : top);
    }

    Values weights(problem.k);
    for (int rank = 0; rank < problem.k; ++rank) weights[rank] = values[ids[rank]];
    const auto total = static_cast<float>(problem.renormalize ? sum_of(weights)
                                          : problem.sigmoid   ? 1
                                                              : sum_of(values));
    for (float& weight : weights) weight = weight / (total == 0 ? 1 : total) * problem.factor;
    for (int shared = 0; shared < problem.shared_experts; ++shared) {
      weights.push_back(problem.shared_weight);
      ids.push_back(static_cast<int32_t>(problem.shape.width + shared));
    }
    Row(problem.weights, Dtype::kFloat32, index).write(weights);
    std::copy(ids.begin(), ids.end(), row_start<int32_t>(problem.ids, index));
  }
}

void run(const AlignProblem& problem, ThisThread) {
  std::vector<std::vector<int32_t>> buckets(problem.buckets);
  for (int entry = 0; entry < problem.id_count; ++entry) {
    const int64_t id = load_integer(problem.ids.data, problem.ids_dtype, problem.place_of(entry));
    if (id >= problem.least_id) buckets[id + 1].push_back(entry);
  }
  if (problem.pad) std::fill_n(problem.sorted, problem.slots, problem.id_count);
  int blocks = 0;
  for (int bucket = 0; bucket < problem.buckets; ++bucket) {
    const std::vector<int32_t>& entries = buckets[bucket];
    std::copy(entries.begin(), entries.end(), problem.sorted + blocks * problem.block_size);
    for (size_t done = 0; done < entries.size(); done += problem.block_size) {
      problem.block_experts[blocks++] = bucket - 1;
    }
  }
  *problem.total = blocks * problem.block_size;
}

void run(const SumProblem& problem, ThisThread) {
  Values sums(problem.shape.width);
  Values values(sums.size());
  for (int64_t token = 0; token < problem.shape.count; ++token) {
    std::fill(sums.begin(), sums.end(), 0);
    for (int64_t term = 0; term < problem.terms; ++term) {
      Row(problem.input, problem.dtype, {token, 0}, term * problem.term_stride).read(values);
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += values[i];
    }
    for (float& sum : sums) sum *= problem.factor;
    Row(problem.out, problem.dtype, {token, 0}).write(sums);
  }
}

}  // namespace common_ops::cpu
