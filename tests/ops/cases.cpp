#include "cases.hpp"

#include <cmath>
#include <map>
#include <numeric>
#include <random>

namespace ops_test {
namespace {

std::map<std::string, OpCase>& registry() {
  static std::map<std::string, OpCase> cases;
  return cases;
}

}  // namespace

Values normal_values(int64_t count, uint64_t seed, double deviation) {
  // Drawn once, since drawing is slow.
  static const Values pool = [] {
    std::mt19937_64 engine(1);  // NOLINT(bugprone-random-generator-seed): must be repeatable
    std::normal_distribution<double> normal;
    Values values(200003);
    for (double& value : values) value = normal(engine);
    return values;
  }();
  Values values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = deviation * pool[(seed * 7919 + i) % pool.size()];
  return values;
}

Arg tensor(const std::string& name, DType dtype, const Shape& shape, const Values& values) {
  Arg arg{.name = name, .is_tensor = true, .dtype = dtype, .shape = shape};
  arg.strides = dense_strides(shape);
  arg.storage = name;
  arg.assign(values);
  return arg;
}

Values integer_values(int64_t count, uint64_t seed, int64_t least, int64_t most) {
  std::mt19937_64 engine(seed);
  Values values(count);
  for (double& value : values) value = least + static_cast<int64_t>(engine() % (most - least + 1));
  return values;
}

Builder::Builder(const std::string& op, DType main_dtype, Shape leading_axes, int64_t row_width)
    : dtype(main_dtype),
      rows(std::move(leading_axes)),
      width(row_width),
      instance_{op, {}},
      seed_(width * 100) {}

int64_t Builder::row_count() const {
  return std::accumulate(rows.begin(), rows.end(), int64_t{1}, std::multiplies<>());
}

Builder& Builder::out(const std::string& name, DType type, const Shape& shape) {
  Shape whole = rows;
  whole.insert(whole.end(), shape.begin(), shape.end());
  instance_.args.emplace_back(tensor(name, type, whole)).has_rows = true;
  return written();
}

Builder& Builder::in(const std::string& name, DType type, const Shape& shape, double deviation) {
  Arg& arg = out(name, type, shape).instance_.args.back();
  arg.written = false;
  arg.assign(normal_values(arg.count(), ++seed_, deviation));
  return *this;
}

Builder& Builder::in_out(const std::string& name, DType type, const Shape& shape) {
  return in(name, type, shape).written();
}

Builder& Builder::table(const std::string& name, DType type, const Shape& shape, double deviation) {
  Arg& arg = instance_.args.emplace_back(tensor(name, type, shape));
  arg.assign(normal_values(arg.count(), ++seed_, deviation));
  return *this;
}

Builder& Builder::written() {
  instance_.args.back().written = true;
  return *this;
}

Builder& Builder::integers(int64_t least, int64_t most) {
  Arg& arg = instance_.args.back();
  arg.assign(integer_values(arg.count(), ++seed_, least, most));
  return *this;
}

Registration::Registration(std::initializer_list<OpCase> cases) {
  for (const OpCase& each : cases) registry().emplace(each.name, each);
}

const OpCase& case_of(const std::string& op) { return registry().at(op); }

const std::vector<std::string>& all_ops() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> found;
    for (const auto& entry : registry()) found.push_back(entry.first);
    return found;
  }();
  return names;
}

Instance make(const std::string& op, DType dtype, const Shape& rows, int64_t width) {
  Builder call(op, dtype, rows, width);
  return case_of(op).make(call);
}

void pad(Arg& tensor, int64_t gap) {
  for (size_t axis = tensor.shape.size(); axis-- > 1;) {
    tensor.strides[axis - 1] = tensor.strides[axis] * tensor.shape[axis] + gap;
  }
}

void expect_right(const Instance& finished, bool fast_math) {
  Judge judge(finished, fast_math);
  case_of(finished.op).check(finished, judge);
}

Instance expect_runs_right(const Backend& backend, const Instance& instance) {
  Instance finished = run(backend, instance);
  expect_right(finished, backend.fast_math());
  return finished;
}

RUN_ON(Meaning, all_backends());

}  // namespace ops_test
