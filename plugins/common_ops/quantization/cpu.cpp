#include "quantization/cpu.hpp"

#include <algorithm>

#include "cpu/math.hpp"
#include "cpu/rows.hpp"

namespace common_ops::cpu {
namespace {

COMMON_OPS_VECTORIZED void apply_gate(Dtype dtype, Values& gate, const Values& up) {
  for (float& x : gate) x = times_sigmoid(x, x);
  round_to(dtype, gate);
  for (size_t i = 0; i < gate.size(); ++i) gate[i] *= up[i];
  round_to(dtype, gate);
}

}  // namespace

void quantize_groups(const GroupCoding& coding, RowIndex row, Values& values) {
  for (int64_t group = 0; group < coding.group_count; ++group) {
    float* members = &values[group * coding.group_size];
    const bool shows_nan = coding.int8 && std::any_of(members, members + coding.group_size, is_nan);
    const GroupScale scale =
        scale_of_group(coding, shows_nan ? NAN : largest_magnitude(members, coding.group_size));
    for (int i = 0; i < coding.group_size; ++i) members[i] *= scale.factor;
    store_scale(coding, scale_address(coding, row, group), group, scale.scale);
  }
  Row(coding.codes, coding.int8 ? Dtype::kInt8 : Dtype::kFloat8, row).write(values);
}

void run(const GroupQuantProblem& problem, ThisThread) {
  Values values(problem.shape.width);
  Values up(values.size());
  for (int64_t row = 0; row < problem.shape.count; ++row) {
    const RowIndex index = index_of(problem.shape, row);
    Row(problem.input, problem.dtype, index).read(values);
    if (problem.gated) {
      Row(problem.input, problem.dtype, index, problem.shape.width).read(up);
      apply_gate(problem.dtype, values, up);
    }
    quantize_groups(problem.coding, index, values);
  }
}

}  // namespace common_ops::cpu
