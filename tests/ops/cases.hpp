// Each op registers one case: how to make a random call of it, and how to judge the results. The
// rules for every op then apply to it.
#pragma once

#include <array>
#include <functional>

#include "judge.hpp"

namespace ops_test {

using archload::kBFloat16;
using archload::kFloat16;
using archload::kFloat32;
using archload::kInt32;
using archload::kInt64;

inline constexpr std::array kDtypes{kFloat16, kBFloat16, kFloat32};

// The same ones for the same seed.
Values normal_values(int64_t count, uint64_t seed, double deviation = 1);

// Whole numbers from `least` to `most`.
Values integer_values(int64_t count, uint64_t seed, int64_t least, int64_t most);

// Dense tensors. A tensor with no values is a pure output.
Arg tensor(const std::string& name, DType dtype, const Shape& shape, const Values& values = {});

// Lists a call's arguments in the order of the op's schema. Shapes leave out the rows' axes.
class Builder {
 public:
  Builder(const std::string& op, DType main_dtype, Shape leading_axes, int64_t row_width);

  Builder& out(const std::string& name, DType type, const Shape& shape);
  Builder& in(const std::string& name, DType type, const Shape& shape, double deviation = 1);
  Builder& in_out(const std::string& name, DType type, const Shape& shape);
  // A tensor without the rows' axes.
  Builder& table(const std::string& name, DType type, const Shape& shape, double deviation = 1);

  // These change the last tensor.
  Builder& written();
  Builder& integers(int64_t least, int64_t most);

  template <class T>
  Builder& scalar(const std::string& name, const T& value) {
    instance_.args.push_back({.name = name, .scalar = archload::to_value(value)});
    return *this;
  }
  Builder& none(const std::string& name) { return scalar(name, nullptr); }

  Instance done() { return none("enable_pdl").instance_; }
  Instance done_with(const std::string& flag) {
    return none("enable_pdl").scalar(flag, false).instance_;
  }
  Instance done_with_weights() { return done_with("constant_weights"); }

  int64_t row_count() const;

  const DType dtype;
  const Shape rows;
  // Of a row of the result, or whatever size the op's kernels care most about.
  const int64_t width;

 private:
  Instance instance_;
  uint64_t seed_;
};

struct OpCase {
  std::string name;
  std::function<Instance(Builder&)> make;
  // Works out in float64 what the op means. Shares no code with the plugin.
  std::function<void(const Instance&, Judge&)> check;
  int64_t usual_width = 8192;
  bool rows_are_independent = true;
};

// A family's file registers its cases with one static object of this type.
struct Registration {
  Registration(std::initializer_list<OpCase> cases);
};

const OpCase& case_of(const std::string& op);
const std::vector<std::string>& all_ops();

// A dense call with `rows` as the leading axes.
Instance make(const std::string& op, DType dtype, const Shape& rows, int64_t width);

// Leaves `gap` elements after each row, and after each run of rows.
void pad(Arg& tensor, int64_t gap);

void expect_right(const Instance& finished, bool fast_math);

// Runs the call, checks it, and returns it with its results.
Instance expect_runs_right(const Backend& backend, const Instance& instance);

// For each op's options and corner cases.
class Meaning : public BackendTest {
 protected:
  static Instance check(const Instance& instance) { return expect_runs_right(backend(), instance); }
};

}  // namespace ops_test
