#include <algorithm>
#include <cmath>
#include <numbers>

#include "cases.hpp"

namespace ops_test {
namespace {

enum class Gate : uint8_t { kSilu, kGelu, kGeluTanh };

template <Gate kGate>
void check_activation(const Instance& call, Judge& judge) {
  const bool is_joined = call.has("input");
  const Arg& out = call["out"];
  const bool is_erf = kGate == Gate::kGelu;
  const bool is_silu = kGate == Gate::kSilu;
  const int64_t width = width_of(out);
  for (int64_t index = 0; index < out.count(); ++index) {
    const double x = is_joined ? row_of(call["input"], index / width)[index % width]
                               : call["gate"].values[index];
    const double up = is_joined ? row_of(call["input"], index / width)[index % width + width]
                                : call["up"].values[index];
    // (1 + tanh(u)) / 2 is sigmoid(2u).
    const double logit =
        is_silu ? x : 2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
    const double gate =
        is_erf ? std::erfc(-x / std::numbers::sqrt2) / 2 : 1 / (1 + std::exp(-logit));
    // In the tail, an exponent's rounding error grows with the exponent.
    const double ulps = 6 + (x < 0 ? 2 * (is_erf ? x * x : -logit) : 0);
    double gate_slack = gate * ulps * kUlp + 0x1p-125;
    if (is_erf && judge.fast_math) gate_slack += std::min(3e-7, 3e-5 * gate + 1e-11);
    judge.near(out, index, x * gate * up, std::fabs(x * up) * gate_slack + 0x1p-125);
  }
}

Instance make_activation(Builder& call) {
  return call.out("out", call.dtype, {call.width})
      .in("input", call.dtype, {2 * call.width}, 3)
      .done();
}

Instance make_apart(Builder& call) {
  call.out("out", call.dtype, {call.width}).in("gate", call.dtype, {call.width}, 3);
  return call.in("up", call.dtype, {call.width}, 3).scalar("activation", "silu").done();
}

void check_apart(const Instance& call, Judge& judge) {
  const std::string name = call["activation"].scalar.as.string;
  if (name == "silu") return check_activation<Gate::kSilu>(call, judge);
  if (name == "gelu") return check_activation<Gate::kGelu>(call, judge);
  check_activation<Gate::kGeluTanh>(call, judge);
}

const Registration kCases{
    {"activate_and_mul", make_apart, check_apart},
    {"silu_and_mul", make_activation, check_activation<Gate::kSilu>},
    {"gelu_and_mul", make_activation, check_activation<Gate::kGelu>},
    {"gelu_tanh_and_mul", make_activation, check_activation<Gate::kGeluTanh>},
};

TEST_P(Meaning, ActivationsByName) {
  for (const char* name : {"gelu", "gelu_tanh"}) {
    Instance instance = make("activate_and_mul", kFloat32, {2, 3}, 40);
    instance.set("activation", name);
    check(instance);
  }
}

TEST_P(Meaning, ActivationsAtExtremes) {
  const Values gates{0, -0.0, 1e-4, -1e-4, 5.5, -5.5, 9, -9, 20, -20, 100, -100, 6e4, -6e4};
  Values row = gates;
  row.resize(2 * gates.size(), 0.5);
  for (const char* op : {"silu_and_mul", "gelu_and_mul", "gelu_tanh_and_mul"}) {
    for (const DType dtype : kDtypes) {
      Instance instance = make(op, dtype, {1}, std::ssize(gates));
      instance["input"].assign(row);
      check(instance);
    }
  }
}

}  // namespace
}  // namespace ops_test
