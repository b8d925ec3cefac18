#include <algorithm>
#include <cmath>
#include <numeric>

#include "cases.hpp"
#include "groups.hpp"

namespace ops_test {
namespace {

// Every step is defined down to its rounding, so nothing but the exact result passes.
void check_quantize(const Instance& call, Judge& judge) {
  const Arg& input = call["input"];
  const Arg& codes = call["output_q"];
  for (int64_t row = 0; row < rows_of(input); ++row) {
    const double scale = rounded(archload::kFloat32, largest_magnitude(row_of(input, row)) / 448);
    const double reciprocal = scale == 0 ? 0 : rounded(archload::kFloat32, 1 / scale);
    judge.near(call["output_s"], row, scale);
    int64_t index = row * width_of(input);
    for (const double x : row_of(input, row)) {
      judge.near(codes, index++, rounded(archload::kFloat32, x * reciprocal));
    }
  }
}

template <int kOffset>
void check_norm(const Instance& call, Judge& judge) {
  constexpr double kUlps = 16;
  const bool adds = call.has("residual");
  const bool quantizes = call.has("output_q");
  const Arg& input = call["input"];
  const Arg& residual = adds ? call["residual"] : input;
  const Arg& out = call[quantizes ? "output_q" : adds ? "input" : "out"];
  const Values& weight = call["weight"].values;
  const int64_t width = width_of(input);
  for (int64_t row = 0; row < rows_of(input); ++row) {
    const int64_t start = row * width;
    Values y(row_of(input, row).begin(), row_of(input, row).end());
    for (int64_t i = 0; adds && i < width; ++i) {
      y[i] += residual.values[start + i];
      judge.near(residual, start + i, rounded(archload::kFloat32, y[i]));
    }
    const double mean = std::inner_product(y.begin(), y.end(), y.begin(), 0.0) / width;
    const double root = std::sqrt(mean + call["eps"].scalar.as.real);
    for (int64_t i = 0; i < width; ++i) y[i] = y[i] / root * (weight[i] + kOffset);
    if (call.has("group_size")) {
      std::vector<Span> spans(width);
      for (int64_t i = 0; i < width; ++i) {
        spans[i] = rounded_span(input.dtype, y[i], std::fabs(y[i]) * kUlps * kUlp);
      }
      check_groups(call, row, spans, judge);
      continue;
    }
    const double scale = quantizes ? largest_magnitude(y) / 448 : 1;
    if (quantizes) judge.within_ulps(call["output_s"], row, scale, kUlps);
    for (int64_t i = 0; i < width; ++i) {
      judge.within_ulps(out, start + i, scale == 0 ? 0 : y[i] / scale, kUlps);
    }
  }
}

Builder& weighted(Builder& call, int64_t width) {
  return call.table("weight", call.dtype, {width}).scalar("eps", 1e-6);
}

Instance make_norm(Builder& call) {
  call.out("out", call.dtype, {call.width}).in("input", call.dtype, {call.width});
  return weighted(call, call.width).done_with_weights();
}

Instance make_add_norm(Builder& call) {
  call.in_out("input", call.dtype, {call.width}).in_out("residual", call.dtype, {call.width});
  return weighted(call, call.width).done_with_weights();
}

Builder& quantized(Builder& call, int64_t width, const Shape& scales) {
  call.out("output_q", archload::kFloat8E4M3, {width}).out("output_s", kFloat32, scales);
  return call.in("input", call.dtype, {width});
}

Instance make_add_norm_quantize(Builder& call) {
  quantized(call, call.width, {}).in_out("residual", call.dtype, {call.width});
  return weighted(call, call.width).done_with_weights();
}

Instance make_add_norm_groups(Builder& call) {
  const auto [size, count] = groups_near(call.width);
  quantized(call, size * count, {count}).in_out("residual", call.dtype, {size * count});
  return weighted(call, size * count).scalar("group_size", size).done_with_weights();
}

const Registration kCases{
    {"rmsnorm", make_norm, check_norm<0>},
    {"gemma_rmsnorm", make_norm, check_norm<1>},
    {"fused_add_rmsnorm", make_add_norm, check_norm<0>},
    {"gemma_fused_add_rmsnorm", make_add_norm, check_norm<1>},
    {"sgl_per_token_quant_fp8",
     [](Builder& call) { return quantized(call, call.width, {}).done(); }, check_quantize},
    {"fused_add_rmsnorm_quant_fp8", make_add_norm_quantize, check_norm<0>},
    {"fused_add_rmsnorm_group_quant", make_add_norm_groups, check_norm<0>},
};

TEST_P(Meaning, NormUsesEps) {
  Instance instance = make("rmsnorm", kFloat32, {1}, 2);
  instance["input"].assign({3, -3});
  instance["weight"].assign({4, 8});
  instance.set("eps", 7.0);
  const Values out = check(instance)["out"].results;
  EXPECT_NEAR(out[0], 3, 1e-5);
  EXPECT_NEAR(out[1], -6, 1e-5);
}

TEST_P(Meaning, NormOfEnoughShortRowsToFillAGpu) {
  for (const int64_t width : {520, 896}) {
    check(make("rmsnorm", kBFloat16, {backend().on_gpu ? 4099 : 3}, width));
  }
  for (const int64_t width : {264, 512}) {
    check(make("fused_add_rmsnorm", kBFloat16, {backend().on_gpu ? 8195 : 3}, width));
  }
}

TEST_P(Meaning, NormSquaresInFp32) {
  Instance instance = make("rmsnorm", archload::kFloat16, {4}, 1024);
  instance["input"].assign(normal_values(4096, 1, 10000));
  check(instance);
}

TEST_P(Meaning, NormsTakeAnFp32Weight) {
  for (const std::string& op : all_ops()) {
    for (const int64_t width : {24, 4096, 4099, 20480}) {
      Instance instance = make(op, width == 24 ? kFloat16 : kBFloat16, {2}, width);
      for (const char* name : {"weight", "q_weight", "k_weight"}) {
        if (!instance.has(name)) continue;
        instance.put(tensor(name, kFloat32, instance[name].shape,
                            normal_values(instance[name].count(), name[0])));
      }
      if (!instance.has("eps")) break;
      check(instance);
    }
  }
}

TEST_P(Meaning, OutputsMayBeTheirInputs) {
  for (const int64_t width : {128, 4097, 40000}) {
    for (const auto& [op, out, input] : {std::tuple{"rmsnorm", "out", "input"},
                                         {"merge_state_v2", "v_merged", "v_a"},
                                         {"merge_state_v2", "v_merged", "v_b"},
                                         {"top_k_renorm_probs", "out", "probs"},
                                         {"top_p_renorm_probs", "out", "probs"}}) {
      Instance instance = make(op, kFloat32, {2}, width);
      instance[out].storage = input;
      check(instance);
    }
  }
}

TEST_P(Meaning, InputsMayRepeatARow) {
  Instance instance = make("rmsnorm", kBFloat16, {3}, 64);
  Arg& input = instance["input"];
  input.strides[0] = 0;
  for (size_t i = 64; i < input.values.size(); ++i) input.values[i] = input.values[i % 64];
  check(instance);
}

TEST_P(Meaning, NormsAndActivationsTakeAnyLeadingAxes) {
  for (const char* op : {"rmsnorm", "gelu_and_mul"}) {
    check(make(op, kBFloat16, {}, 24));
    check(make(op, kBFloat16, {2, 3, 1, 2}, 24));
    check(make(op, kBFloat16, {3}, 0));
  }
}

// With 448 in the row the scale is 1, so each midpoint between two codes is a tie.
TEST_P(Meaning, QuantisationRoundsTiesToEven) {
  Values row{448};
  for (int exponent = -10; exponent < 4; ++exponent) {
    for (int steps = 1; steps < 32; ++steps) {
      row.insert(row.end(), {std::ldexp(steps, exponent), -std::ldexp(steps, exponent)});
    }
  }
  Instance instance = make("sgl_per_token_quant_fp8", kBFloat16, {1}, std::ssize(row));
  instance["input"].assign(row);
  EXPECT_EQ(check(instance)["output_s"].results, Values{1});
}

TEST_P(Meaning, QuantisationOfAZeroRow) {
  for (const std::string op : {"sgl_per_token_quant_fp8", "fused_add_rmsnorm_quant_fp8"}) {
    Instance instance = make(op, kBFloat16, {1}, 64);
    instance["input"].assign(Values(64, -0.0));
    if (instance.has("residual")) instance["residual"].assign(Values(64, 0));
    const Instance done = check(instance);
    EXPECT_EQ(done["output_s"].results, Values{0});
    for (const double code : done["output_q"].results)
      EXPECT_TRUE(code == 0 && !std::signbit(code));
  }
}

TEST_P(Meaning, QuantisationLeavesExtraRows) {
  for (const char* op : {"sgl_per_token_quant_fp8", "fused_add_rmsnorm_quant_fp8"}) {
    Instance instance = make(op, kBFloat16, {3}, 64);
    instance["output_q"] = tensor("output_q", archload::kFloat8E4M3, {5, 64}, Values(5 * 64, 7));
    instance["output_s"] = tensor("output_s", kFloat32, {4, 1}, Values(4, 7));
    instance["output_q"].written = instance["output_s"].written = true;
    const Instance done = check(instance);
    const Values& codes = done["output_q"].results;
    EXPECT_EQ(Values(codes.begin() + 3 * 64, codes.end()), Values(2 * 64, 7));
    EXPECT_EQ(done["output_s"].results[3], 7);
  }
}

}  // namespace
}  // namespace ops_test
