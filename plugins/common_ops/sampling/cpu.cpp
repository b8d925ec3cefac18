#include <algorithm>
#include <cmath>
#include <functional>

#include "cpu/math.hpp"
#include "cpu/rows.hpp"
#include "sampling/problems.hpp"

namespace common_ops::cpu {
namespace {

float real_of(const PerRow& numbers, int64_t row) {
  if (numbers.data == nullptr) return numbers.real;
  Values value(1);
  Row({const_cast<void*>(numbers.data), numbers.stride}, numbers.dtype, {row, 0}).read(value);
  return value[0];
}

bool is_allowed(const Rows& bitmask, int64_t row, int64_t column) {
  return (row_start<uint32_t>(bitmask, {row, 0})[column / 32] >> (column % 32) & 1) != 0;
}

// The least value that stays, given that those larger must weigh less than `limit`. The largest
// stays whatever the limit.
template <class Weigh>
float least_kept(const Values& falling, double limit, Weigh weigh) {
  float kept = falling[0];
  double before = 0;
  for (size_t i = 0; i < falling.size() && before < limit; ++i) {
    kept = falling[i];
    before += weigh(kept);
  }
  return kept;
}

Values in_falling_order(Values values) {
  std::sort(values.begin(), values.end(), std::greater<>());
  return values;
}

// Tokens that are out have the logit -inf, and at least one is not.
int32_t draw(const SampleProblem& problem, int64_t row, const Values& logits, float top) {
  const double temperature = real_of(problem.temperature, row);
  const auto gap = [&](float logit) {
    if (logit == top) return 0.0;
    return std::isinf(logit) || std::isinf(top) ? -INFINITY : (double{logit} - top) / temperature;
  };
  const auto mass = [&](float logit) { return std::exp(gap(logit)); };

  const int64_t top_k = integer_of(problem.top_k, row);
  const double top_p = real_of(problem.top_p, row);
  const double least_mass = std::fmin(std::fmax(real_of(problem.min_p, row), 0), 1);
  float least = -kFloatMax;
  const Values falling = top_k > 0 || top_p < 1 ? in_falling_order(logits) : Values();
  if (top_k > 0) {
    least =
        std::max(least, least_kept(falling, static_cast<double>(top_k), [](float) { return 1; }));
  }
  if (top_p < 1) {
    double total = 0;
    for (const float logit : falling) {
      if (!problem.top_k_first || logit >= least) total += mass(logit);
    }
    least = std::max(least, least_kept(falling, top_p * total, mass));
  }

  const ColumnHash hash(integer_of(problem.seeds, row), integer_of(problem.positions, row));
  int32_t best = -1;
  double best_score = 0;
  for (int32_t column = 0; column < problem.shape.width; ++column) {
    if (logits[column] < least || mass(logits[column]) < least_mass) continue;
    const double noise = std::fmax(-std::log(hash(column) / double{UINT32_MAX}), 0x1p-32);
    const double score = gap(logits[column]) - std::log(noise);
    if (best >= 0 && score <= best_score) continue;
    best = column;
    best_score = score;
  }
  return best;
}

}  // namespace

void run(const RenormProblem& problem, ThisThread) {
  Values probs(problem.shape.width);
  for (int64_t row = 0; row < problem.shape.count; ++row) {
    Row(problem.probs, problem.dtype, {row, 0}).read(probs);
    for (float& prob : probs) prob = std::isfinite(prob) && prob > 0 ? prob : 0;
    const double limit = problem.by_mass ? double{real_of(problem.limit, row)}
                                         : static_cast<double>(integer_of(problem.limit, row));
    const auto weigh = [&](float prob) { return problem.by_mass ? prob : 1; };
    const bool keeps_all = problem.by_mass && limit >= 1;
    const float least = keeps_all ? 0 : least_kept(in_falling_order(probs), limit, weigh);
    for (float& prob : probs) prob = prob >= least ? prob : 0;
    const auto total = static_cast<float>(sum_of(probs));
    for (float& prob : probs) prob = total > 0 ? prob / total : 0;
    Row(problem.out, Dtype::kFloat32, {row, 0}).write(probs);
  }
}

void run(const SampleProblem& problem, ThisThread) {
  Values logits(problem.shape.width);
  for (int64_t row = 0; row < problem.shape.count; ++row) {
    Row(problem.logits, problem.dtype, {row, 0}).read(logits);
    int32_t token = -1;
    float top = -INFINITY;
    for (int32_t column = 0; column < problem.shape.width; ++column) {
      const bool masked =
          problem.bitmask.data != nullptr && !is_allowed(problem.bitmask, row, column);
      if (masked || is_nan(logits[column])) logits[column] = -INFINITY;
      if (logits[column] <= top) continue;
      top = logits[column];
      token = column;
    }
    if (token >= 0 && real_of(problem.temperature, row) > 0)
      token = draw(problem, row, logits, top);
    *row_start<int32_t>(problem.out, {row, 0}) = token;
  }
}

void run(const MaskProblem& problem, ThisThread) {
  const Values minus_infinity{-INFINITY};
  for (int64_t number = 0; number < problem.shape.count; ++number) {
    const int64_t row =
        problem.indices.data != nullptr ? integer_of(problem.indices, number) : number;
    if (row < 0) continue;
    for (int64_t column = 0; column < problem.shape.width; ++column) {
      if (is_allowed(problem.bitmask, row, column)) continue;
      Row(problem.logits, problem.dtype, {row, 0}, column).write(minus_infinity);
    }
  }
}

}  // namespace common_ops::cpu
