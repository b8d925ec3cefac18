#include <cmath>

#include "activation/problems.hpp"
#include "cpu/math.hpp"
#include "cpu/rows.hpp"

namespace common_ops::cpu {
namespace {

COMMON_OPS_VECTORIZED void activate(Activation activation, Values& gate, const Values& up) {
  if (activation == Activation::kGelu) {
    for (float& x : gate) x *= normal_cdf(x);
  } else if (activation == Activation::kSilu) {
    for (float& x : gate) x = times_sigmoid(x, x);
  } else {
    for (float& x : gate) x = times_sigmoid(x, gelu_tanh_logit(x));
  }
  for (size_t i = 0; i < gate.size(); ++i) gate[i] *= up[i];
}

}  // namespace

void run(const ActivationProblem& problem, ThisThread) {
  Values gate(problem.shape.width);
  Values up(gate.size());
  for (int64_t row = 0; row < problem.shape.count; ++row) {
    const RowIndex index = index_of(problem.shape, row);
    Row(problem.gate, problem.dtype, index).read(gate);
    Row(problem.up, problem.dtype, index).read(up);
    activate(problem.activation, gate, up);
    Row(problem.out, problem.dtype, index).write(gate);
  }
}

}  // namespace common_ops::cpu
