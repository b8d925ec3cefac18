#include "instances.hpp"

#include <cmath>
#include <numeric>
#include <random>

namespace ops_test {
namespace {

using archload::kFloat32;

Shape operator+(Shape shape, int64_t size) {
  shape.push_back(size);
  return shape;
}

class Builder {
 public:
  Builder(const std::string& op, int64_t seed) : instance_{op, {}}, seed_(seed * 100) {}

  Builder& out(const std::string& name, DType dtype, const Shape& shape) {
    instance_.args.push_back(tensor(name, dtype, shape));
    instance_.args.back().written = true;
    return *this;
  }

  Builder& in(const std::string& name, DType dtype, const Shape& shape, double deviation = 1) {
    Arg& arg = instance_.args.emplace_back(tensor(name, dtype, shape));
    arg.assign(normal_values(arg.count(), ++seed_, deviation));
    return *this;
  }

  Builder& in_out(const std::string& name, DType dtype, const Shape& shape) {
    in(name, dtype, shape).instance_.args.back().written = true;
    return *this;
  }

  template <class T>
  Builder& scalar(const std::string& name, const T& value) {
    instance_.args.push_back({.name = name, .scalar = archload::to_value(value)});
    return *this;
  }

  Instance done() { return scalar("enable_pdl", nullptr).instance_; }

 private:
  Instance instance_;
  uint64_t seed_;
};

Instance make_rotary(Builder& call, DType dtype, const Shape& rows, int64_t pairs) {
  constexpr int kPositions = 5;
  Instance instance = call.in("positions", archload::kInt64, rows, 1000)
                          .in_out("query", dtype, rows + 3 + 2 * pairs)
                          .in_out("key", dtype, rows + 2 + 2 * pairs)
                          .scalar("head_size", 2 * pairs)
                          .in("cos_sin_cache", dtype, {kPositions, 2 * pairs}, 0.5)
                          .scalar("is_neox", true)
                          .done();
  for (double& position : instance["positions"].values) {
    position = std::fmod(std::fabs(position), kPositions);
  }
  return instance;
}

Instance make_renorm(Builder& call, bool by_count, DType dtype, const Shape& rows, int64_t width) {
  call.out("out", kFloat32, rows + width).in("probs", dtype, rows + width, 2);
  if (by_count)
    call.scalar("top_k_per_row", nullptr).scalar("top_k", std::min<int64_t>(width / 3 + 1, 50));
  if (!by_count) call.scalar("top_p_per_row", nullptr).scalar("top_p", 0.9);
  Instance instance = call.done();
  Values probs = instance["probs"].values;
  for (double& prob : probs) prob = std::exp(prob);
  for (auto row = probs.begin(); row != probs.end(); row += width) {
    const double total = std::accumulate(row, row + width, 0.0);
    for (int64_t i = 0; i < width; ++i) row[i] /= total;
  }
  instance["probs"].assign(probs);
  return instance;
}

}  // namespace

Values normal_values(int64_t count, uint64_t seed, double deviation) {
  // Drawn once: this file is built without optimisation.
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

Instance make(const std::string& op, DType dtype, const Shape& rows, int64_t width) {
  Builder call(op, width);
  const Shape matrix = rows + width;
  if (op == "rotary_embedding") return make_rotary(call, dtype, rows, width);
  if (op.ends_with("renorm_probs")) return make_renorm(call, op[4] == 'k', dtype, rows, width);
  if (op.ends_with("_and_mul")) {
    return call.out("out", dtype, matrix).in("input", dtype, rows + 2 * width, 3).done();
  }
  if (op == "topk_softmax") {
    const Shape chosen = rows + std::min<int64_t>(width, 8);
    call.out("topk_weights", kFloat32, chosen).out("topk_ids", archload::kInt32, chosen);
    call.in("gating_output", dtype, matrix, 2).scalar("renormalize", false);
    return call.scalar("moe_softcapping", 0.0).scalar("correction_bias", nullptr).done();
  }
  if (op == "merge_state_v2") {
    const Shape heads = rows.size() == 1 ? rows + 2 : rows;
    call.out("v_merged", dtype, heads + width).out("s_merged", kFloat32, heads);
    call.in("v_a", dtype, heads + width).in("s_a", kFloat32, heads, 3);
    return call.in("v_b", dtype, heads + width).in("s_b", kFloat32, heads, 3).done();
  }
  if (op.ends_with("quant_fp8")) {
    call.out("output_q", archload::kFloat8E4M3, matrix).out("output_s", kFloat32, rows);
    call.in("input", dtype, matrix);
    if (op.starts_with("sgl")) return call.done();
    call.in_out("residual", dtype, matrix);
  } else if (op.ends_with("add_rmsnorm")) {
    call.in_out("input", dtype, matrix).in_out("residual", dtype, matrix);
  } else {
    call.out("out", dtype, matrix).in("input", dtype, matrix);
  }
  return call.in("weight", dtype, {width}).scalar("eps", 1e-6).done();
}

bool has_rows(const Arg& arg) {
  return arg.is_tensor && arg.name != "weight" && arg.name != "cos_sin_cache";
}

void pad(Arg& tensor, int64_t gap) {
  for (size_t axis = tensor.shape.size(); axis-- > 1;) {
    tensor.strides[axis - 1] = tensor.strides[axis] * tensor.shape[axis] + gap;
  }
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

}  // namespace ops_test
