// The gated activations.
#pragma once

#include "base/devices.hpp"
#include "base/numbers.hpp"

namespace common_ops {

enum class Activation : uint8_t { kSilu, kGelu, kGeluTanh };

struct ActivationProblem {
  Dtype dtype{};
  Activation activation{};
  RowShape shape;
  Rows out;
  Rows gate;
  Rows up;
};

// The tanh form of GELU is x * sigmoid(gelu_tanh_logit(x)), which unlike 1 + tanh does not cancel.
COMMON_OPS_INLINE float gelu_tanh_logit(float x) {
  constexpr float kLinear = 1.5957691216057308F;  // 2 sqrt(2 / pi)
  return x * (kLinear + kLinear * 0.044715F * x * x);
}

namespace cpu {
void run(const ActivationProblem& problem, ThisThread);
}  // namespace cpu

namespace gpu {
void run(const ActivationProblem& problem, const Launch& launch);
}  // namespace gpu

}  // namespace common_ops
