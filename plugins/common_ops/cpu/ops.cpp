// Every op on the CPU, written to be read: this is what the kernels are compared with.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "cpu/rows.hpp"
#include "run.hpp"

namespace common_ops::cpu {
namespace {

double sum_of(const Values& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

void normalize(Values& values, const NormProblem& problem) {
  const Row weight({const_cast<void*>(problem.weight)}, problem.dtype, {});
  double squares = 0;
  for (const double value : values) squares += value * value;
  const auto mean = static_cast<float>(squares / static_cast<double>(values.size()));
  const float factor = 1 / std::sqrt(mean + problem.eps);
  for (int64_t i = 0; i < problem.shape.width; ++i) {
    values[i] = values[i] * (weight.get(i) + problem.weight_offset) * factor;
  }
}

// Brings the values into the range of fp8, and returns the scale that undoes it.
float scale_for_float8(Values& values) {
  float largest = 0;
  for (const float value : values) largest = std::fmax(largest, std::fabs(value));
  const float scale = largest / kFloat8Max;
  for (float& value : values) value = scale == 0 ? 0 : value * std::min(1 / scale, kFloatMax);
  return scale;
}

float activate(Activation activation, float x) {
  if (activation == Activation::kGelu) return x * (0.5F * std::erfc(-x * std::sqrt(0.5F)));
  return x / (1 + std::exp(activation == Activation::kSilu ? -x : -gelu_tanh_logit(x)));
}

void rotate(const Row& head, const Row& angles, const RotaryProblem& problem) {
  const int64_t pairs = problem.shape.width;
  const auto product = [&](float a, float b) { return rounded_to(problem.dtype, a * b); };
  for (int64_t i = 0; i < pairs; ++i) {
    const int64_t first = problem.neox ? i : 2 * i;
    const int64_t second = problem.neox ? i + pairs : 2 * i + 1;
    const float x = head.get(first);
    const float y = head.get(second);
    const float cos = angles.get(i);
    const float sin = angles.get(pairs + i);
    head.set(first, product(x, cos) - product(y, sin));
    head.set(second, product(y, cos) + product(x, sin));
  }
}

double limit_of(const RenormProblem& problem, RowIndex index) {
  if (problem.limits.data == nullptr) return problem.limit;
  const Row limits(problem.limits, problem.limits_dtype, index);
  if (problem.limits_dtype == Dtype::kInt32) return limits.at<int32_t>(0);
  if (problem.limits_dtype == Dtype::kInt64) return static_cast<double>(limits.at<int64_t>(0));
  return limits.get(0);
}

// The largest entry stays whatever the limit.
float smallest_kept(Values probs, bool by_mass, double limit) {
  std::sort(probs.begin(), probs.end(), std::greater<>());
  float kept = probs[0];
  double before = 0;
  for (const float prob : probs) {
    if (before < limit) kept = prob;
    before += by_mass ? prob : 1;
  }
  return kept;
}

}  // namespace

void run(const NormProblem& problem) {
  const NormSteps steps = problem.steps;
  const bool adds = steps == NormSteps::kAddNorm || steps == NormSteps::kAddNormQuantize;
  const bool quantizes = steps == NormSteps::kQuantize || steps == NormSteps::kAddNormQuantize;
  for (int64_t row = 0; row < problem.shape.count; ++row) {
    const RowIndex index = index_of(problem.shape, row);
    Values values = Row(problem.input, problem.dtype, index).read(problem.shape.width);
    if (adds) {
      const Row residual(problem.residual, problem.dtype, index);
      for (int64_t i = 0; i < problem.shape.width; ++i) values[i] += residual.get(i);
      residual.write(values);
    }
    if (steps != NormSteps::kQuantize) normalize(values, problem);
    if (quantizes) *row_start<float>(problem.scales, index) = scale_for_float8(values);
    Row(problem.out, quantizes ? Dtype::kFloat8 : problem.dtype, index).write(values);
  }
}

void run(const ActivationProblem& problem) {
  for (int64_t row = 0; row < problem.shape.count; ++row) {
    const RowIndex index = index_of(problem.shape, row);
    const Row gate(problem.gate, problem.dtype, index);
    const Row up(problem.up, problem.dtype, index);
    const Row out(problem.out, problem.dtype, index);
    for (int64_t i = 0; i < problem.shape.width; ++i) {
      out.set(i, activate(problem.activation, gate.get(i)) * up.get(i));
    }
  }
}

void run(const MergeProblem& problem) {
  for (int64_t row = 0; row < problem.shape.count; ++row) {
    const RowIndex index = index_of(problem.shape, row);
    const float s_a = *row_start<float>(problem.s_a, index);
    const float s_b = *row_start<float>(problem.s_b, index);
    const bool has_a = !is_empty_side(s_a);
    const bool has_b = !is_empty_side(s_b);
    const float top = std::max(has_a ? s_a : -INFINITY, has_b ? s_b : -INFINITY);
    const float weight_a = has_a ? std::exp(s_a - top) : 0;
    const float weight_b = has_b ? std::exp(s_b - top) : 0;
    const float total = weight_a + weight_b;

    const Row v_a(problem.v_a, problem.dtype, index);
    const Row v_b(problem.v_b, problem.dtype, index);
    const Row v_merged(problem.v_merged, problem.dtype, index);
    for (int64_t i = 0; i < problem.shape.width; ++i) {
      v_merged.set(i, (has_a ? v_a.get(i) * (weight_a / total) : 0) +
                          (has_b ? v_b.get(i) * (weight_b / total) : 0));
    }
    *row_start<float>(problem.s_merged, index) = top + std::log(total);
  }
}

void run(const RotaryProblem& problem) {
  for (int64_t token = 0; token < problem.shape.count; ++token) {
    const RowIndex index = index_of(problem.shape, token);
    const int64_t position = *row_start<int64_t>(problem.positions, index);
    if (position < 0 || position >= problem.max_position) continue;
    const Row angles(problem.cache, problem.dtype, {position, 0});
    for (const Heads& heads : {problem.query, problem.key}) {
      for (int64_t head = 0; head < heads.count; ++head) {
        rotate(Row(heads.tokens, problem.dtype, index, head * heads.stride), angles, problem);
      }
    }
  }
}

void run(const RouterProblem& problem) {
  std::vector<int32_t> order(problem.shape.width);
  for (int64_t token = 0; token < problem.shape.count; ++token) {
    const RowIndex index{token, 0};
    Values values = Row(problem.logits, problem.dtype, index).read(problem.shape.width);
    for (int64_t i = 0; i < problem.shape.width; ++i) {
      const float cap = problem.softcap;
      if (cap != 0) values[i] = cap * std::tanh(values[i] / cap);
      if (problem.bias != nullptr) values[i] += problem.bias[i];
    }
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int32_t a, int32_t b) {
      return rank_key(values[a]) > rank_key(values[b]);
    });

    const float top = values[order[0]];
    for (float& value : values) value = std::exp(value - top);
    Values weights(problem.k);
    for (int rank = 0; rank < problem.k; ++rank) weights[rank] = values[order[rank]];
    const auto total = static_cast<float>(sum_of(problem.renormalize ? weights : values));
    for (float& weight : weights) weight /= total;
    Row(problem.weights, Dtype::kFloat32, index).write(weights);
    std::copy_n(order.begin(), problem.k, row_start<int32_t>(problem.ids, index));
  }
}

void run(const RenormProblem& problem) {
  for (int64_t row = 0; row < problem.shape.count; ++row) {
    const RowIndex index{row, 0};
    Values probs = Row(problem.probs, problem.dtype, index).read(problem.shape.width);
    for (float& prob : probs) prob = std::isfinite(prob) && prob > 0 ? prob : 0;
    const float least = smallest_kept(probs, problem.by_mass, limit_of(problem, index));
    for (float& prob : probs) prob = prob >= least ? prob : 0;
    const auto total = static_cast<float>(sum_of(probs));
    for (float& prob : probs) prob = total > 0 ? prob / total : 0;
    Row(problem.out, Dtype::kFloat32, index).write(probs);
  }
}

}  // namespace common_ops::cpu
