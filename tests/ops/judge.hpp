// Compares a call's results with what float64 arithmetic gives.
#pragma once

#include <span>

#include "instance.hpp"

namespace ops_test {

constexpr double kUlp = 0x1p-23;  // of fp32, relative

using Row = std::span<const double>;

int64_t width_of(const Arg& tensor);
int64_t rows_of(const Arg& tensor);
Row row_of(const Arg& tensor, int64_t row);
double largest_magnitude(Row values);

// A setting that is a scalar, or the tensor NAME_per_row. A real scalar is rounded to fp32.
double setting(const Instance& call, const std::string& name, int64_t row);

std::string describe(const Instance& instance);

// Reports only the first miss of a call.
class Judge {
 public:
  Judge(const Instance& instance, bool is_fast) : fast_math(is_fast), instance_(instance) {}

  // Passes what rounding any value within `slack` of `wanted` can give.
  void near(const Arg& tensor, int64_t index, double wanted, double slack = 0);
  void within_ulps(const Arg& tensor, int64_t index, double wanted, double ulps);
  void exactly(const Arg& tensor, const Values& wanted);

  const bool fast_math;

 private:
  const Instance& instance_;
  bool missed_ = false;
};

// A value that an op rounds on the way lies between these.
struct Span {
  double low;
  double high;
};
Span rounded_span(DType dtype, double value, double slack);

}  // namespace ops_test
