// The norms, and the quantisations that need a whole row.
#pragma once

#include "quantization/problems.hpp"

namespace common_ops {

// These ops are one pipeline, of which each uses some steps: add `residual`, normalise with
// `weight`, and quantise the row with `scales` or its groups with `groups`.
enum class NormSteps : uint8_t { kNorm, kAddNorm, kQuantize, kAddNormQuantize, kAddNormGroups };

struct NormProblem {
  Dtype dtype{};
  NormSteps steps{};
  RowShape shape;
  Rows out;  // fp8 when quantising
  Rows input;
  Rows residual;
  Rows scales;
  Vector weight;
  float weight_offset = -0.0F;  // adding -0 changes nothing, not even a zero's sign
  float eps = 0;
  GroupCoding groups;
};

namespace cpu {
void run(const NormProblem& problem, ThisThread);
}  // namespace cpu

namespace gpu {
void run(const NormProblem& problem, const Launch& launch);
}  // namespace gpu

}  // namespace common_ops
