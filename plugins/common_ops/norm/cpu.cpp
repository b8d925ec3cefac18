#include <algorithm>
#include <cmath>

#include "cpu/math.hpp"
#include "cpu/rows.hpp"
#include "norm/problems.hpp"
#include "quantization/cpu.hpp"

namespace common_ops::cpu {
namespace {

COMMON_OPS_VECTORIZED void add(Values& values, const Values& residual) {
  for (size_t i = 0; i < values.size(); ++i) values[i] += residual[i];
}

// Brings the values into the range of fp8, and returns the scale that undoes it.
COMMON_OPS_VECTORIZED float scale_for_float8(Values& values) {
  const float scale = largest_magnitude(values.data(), values.size()) / kFloat8Max;
  // Adding 0 clears a sign, and leaves NaN to show in the codes.
  for (float& value : values)
    value = scale == 0 ? value * 0 + 0 : value * std::min(1 / scale, kFloatMax);
  return scale;
}

}  // namespace

void run(const NormProblem& problem, ThisThread) {
  const NormSteps steps = problem.steps;
  const bool quantizes = steps == NormSteps::kQuantize || steps == NormSteps::kAddNormQuantize;
  Values values(problem.shape.width);
  Values addends(values.size());
  Values weight(values.size());
  if (steps != NormSteps::kQuantize) Row(problem.weight).read(weight);
  for (float& value : weight) value += problem.weight_offset;

  for (int64_t row = 0; row < problem.shape.count; ++row) {
    const RowIndex index = index_of(problem.shape, row);
    Row(problem.input, problem.dtype, index).read(values);
    if (steps != NormSteps::kNorm && steps != NormSteps::kQuantize) {
      const Row residual(problem.residual, problem.dtype, index);
      residual.read(addends);
      add(values, addends);
      residual.write(values);
    }
    if (steps != NormSteps::kQuantize) normalize(values, weight, problem.eps);
    if (steps == NormSteps::kAddNormGroups) {
      round_to(problem.dtype, values);
      quantize_groups(problem.groups, index, values);
      continue;
    }
    if (quantizes) *row_start<float>(problem.scales, index) = scale_for_float8(values);
    Row(problem.out, quantizes ? Dtype::kFloat8 : problem.dtype, index).write(values);
  }
}

}  // namespace common_ops::cpu
