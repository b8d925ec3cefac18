#include "judge.hpp"

#include <algorithm>
#include <cmath>

namespace ops_test {

int64_t width_of(const Arg& tensor) { return tensor.shape.back(); }
int64_t rows_of(const Arg& tensor) {
  return tensor.count() / std::max<int64_t>(width_of(tensor), 1);
}
Row row_of(const Arg& tensor, int64_t row) {
  return Row(tensor.values).subspan(row * width_of(tensor), width_of(tensor));
}

double largest_magnitude(Row values) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::fabs(value));
  return largest;
}

double setting(const Instance& call, const std::string& name, int64_t row) {
  const Arg& per_row = call[name + "_per_row"];
  if (per_row.is_tensor) return per_row.values[per_row.shape.empty() ? 0 : row];
  if (call[name].scalar.tag == ARCHLOAD_VALUE_INT) return static_cast<double>(call.integer(name));
  return rounded(archload::kFloat32, call.real(name));
}

std::string describe(const Instance& instance) {
  std::string text = instance.op;
  for (const Arg& arg : instance.args) {
    if (!arg.is_tensor) continue;
    text += "\n  " + arg.name + ": " + archload::dtype_name(arg.dtype) + " " +
            testing::PrintToString(arg.shape) + " strides " + testing::PrintToString(arg.strides) +
            " offset " + std::to_string(arg.offset);
  }
  return text;
}

void Judge::near(const Arg& tensor, int64_t index, double wanted, double slack) {
  const double got = tensor.results.at(index);
  const auto stored = [&](double value) {
    if (tensor.dtype == archload::kInt8) return std::rint(value);
    const bool clamps = tensor.dtype == archload::kFloat8E4M3;
    return rounded(tensor.dtype, clamps ? std::clamp(value, -448.0, 448.0) : value);
  };
  if (missed_ || got == stored(wanted)) return;
  if (got >= stored(wanted - slack) && got <= stored(wanted + slack)) return;
  missed_ = true;
  ADD_FAILURE() << tensor.name << "[" << index << "] is " << testing::PrintToString(got) << ", not "
                << testing::PrintToString(wanted) << " within " << slack << ", in "
                << describe(instance_);
}

void Judge::within_ulps(const Arg& tensor, int64_t index, double wanted, double ulps) {
  near(tensor, index, wanted, std::fabs(wanted) * ulps * kUlp + 0x1p-125);
}

void Judge::exactly(const Arg& tensor, const Values& wanted) {
  for (int64_t i = 0; i < tensor.count(); ++i) near(tensor, i, wanted.at(i));
}

Span rounded_span(DType dtype, double value, double slack) {
  return {rounded(dtype, value - slack), rounded(dtype, value + slack)};
}

}  // namespace ops_test
