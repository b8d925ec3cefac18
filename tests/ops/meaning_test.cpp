// Each op's options and corner cases.
#include <algorithm>
#include <cmath>

#include "instances.hpp"
#include "reference.hpp"

namespace ops_test {
namespace {

using archload::kBFloat16;
using archload::kFloat32;

constexpr std::array kRenorms{"top_k_renorm_probs", "top_p_renorm_probs"};

class Meaning : public BackendTest {
 protected:
  static Instance check(const Instance& instance) { return expect_runs_right(backend(), instance); }

  static Values renormed(const char* op, const Values& probs, auto limit) {
    Instance instance = make(op, kFloat32, {1}, std::ssize(probs));
    instance["probs"].assign(probs);
    instance.set(instance.args[3].name, limit);
    return check(instance)["out"].results;
  }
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

TEST_P(Meaning, NormSquaresInFp32) {
  Instance instance = make("rmsnorm", archload::kFloat16, {4}, 1024);
  instance["input"].assign(normal_values(4096, 1, 10000));
  check(instance);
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

TEST_P(Meaning, RotaryStylesAndPartialRotation) {
  for (const DType dtype : kDtypes) {
    for (const bool neox : {true, false}) {
      for (const int64_t rotated : {128, 64, 40, 20, 6}) {
        Instance instance = make("rotary_embedding", dtype, {2, 3}, 64);
        instance.set("is_neox", neox);
        instance["cos_sin_cache"] =
            tensor("cos_sin_cache", dtype, {5, rotated}, normal_values(5 * rotated, 3));
        check(instance);
        instance.set("key", nullptr);
        check(instance);
      }
    }
  }
}

TEST_P(Meaning, RotaryOnSlicesOfOneProjection) {
  Instance instance = make("rotary_embedding", kBFloat16, {7}, 32);
  for (Arg* heads : {&instance["query"], &instance["key"]}) {
    heads->storage = "qkv";
    heads->shape = {7, heads->shape[1] * 64};
    heads->strides = {7 * 64, 1};
  }
  instance["key"].offset = 3 * 64;
  check(instance);
}

// From Hopper on, these take a kernel of their own.
TEST_P(Meaning, RotaryOfManyTokensWithOddHeads) {
  for (const auto& [dtype, neox] : {std::pair{kBFloat16, true}, {kFloat32, false}}) {
    Instance instance = make("rotary_embedding", dtype, {2, 270}, 37);
    instance.set("is_neox", neox);
    for (const auto& [name, heads] : {std::pair{"query", 12}, {"key", 4}}) {
      const int64_t width = heads * 74;
      instance[name] = tensor(name, dtype, {2, 270, width}, normal_values(540 * width, heads));
      instance[name].written = true;
      pad(instance[name], 8);
    }
    instance["positions"].values[3] = 5;
    check(instance);
  }
}

TEST_P(Meaning, RotaryLeavesTokensOutsideTheCache) {
  Instance instance = make("rotary_embedding", kBFloat16, {5}, 32);
  instance["positions"].assign({-1, 5, 0x1p32, -0x1p62, 4});
  const Arg query = check(instance)["query"];
  const int64_t outside = 4 * 3 * 64;
  EXPECT_TRUE(
      std::equal(query.values.begin(), query.values.begin() + outside, query.results.begin()));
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
    if (op.starts_with("fused")) instance["residual"].assign(Values(64, 0));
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

TEST_P(Meaning, RouterOptions) {
  for (const auto& [experts, k] : {std::pair{8, 2}, {60, 4}, {256, 8}, {384, 70}, {600, 600}}) {
    for (int options = 0; options < 8; ++options) {
      Instance instance = make("topk_softmax", kBFloat16, {3}, experts);
      for (Arg* out : {&instance["topk_weights"], &instance["topk_ids"]}) {
        out->shape[1] = out->strides[0] = k;
      }
      instance.set("renormalize", (options & 1) != 0);
      instance.set("moe_softcapping", (options & 2) != 0 ? 5.0 : 0.0);
      if ((options & 4) != 0) {
        instance["correction_bias"] =
            tensor("correction_bias", kFloat32, {experts}, normal_values(experts, 9));
      }
      check(instance);
    }
  }
}

TEST_P(Meaning, RouterTiesGoToTheLowerIndex) {
  for (const int64_t experts : {20, 200, 2000}) {
    Instance instance = make("topk_softmax", kFloat32, {1}, experts);
    Values logits(experts, -INFINITY);
    logits[19] = logits[2] = 1;
    logits[7] = -0.0;
    logits[9] = 0;
    logits[12] = -200;  // its weight is 0 too, but it still ranks above -inf
    instance["gating_output"].assign(logits);
    EXPECT_EQ(check(instance)["topk_ids"].results, (Values{2, 19, 7, 9, 12, 0, 1, 3}));
  }
}

TEST_P(Meaning, MergeIgnoresAnEmptySide) {
  for (const int64_t width : {64, 67}) {
    Instance instance = make("merge_state_v2", kBFloat16, {4}, width);
    instance["s_a"].assign({INFINITY, -INFINITY, 1, -2, INFINITY, -INFINITY, 900, -900});
    instance["s_b"].assign({1, -2, INFINITY, -INFINITY, -INFINITY, -INFINITY, 901, 900});
    for (const auto& [v, s] : {std::pair{"v_a", "s_a"}, {"v_b", "s_b"}}) {
      for (int64_t i = 0; i < 8 * width; ++i) {
        if (std::isinf(instance[s].values[i / width])) instance[v].values[i] = NAN;
      }
    }
    EXPECT_EQ(check(instance)["s_merged"].results[4], -INFINITY);
  }
}

TEST_P(Meaning, RenormKeepsTies) {
  const Values probs{0.125, 0.25, 0.0625, 0.125, 0.25, 0.125, 0.0625};
  const Values top_two{0, 0.5, 0, 0, 0.5, 0, 0};
  const auto kept = [](const Values& out) { return out.size() - std::ranges::count(out, 0.0); };
  EXPECT_EQ(renormed(kRenorms[0], probs, 1), top_two);
  EXPECT_EQ(renormed(kRenorms[0], probs, 2), top_two);
  EXPECT_EQ(kept(renormed(kRenorms[0], probs, 3)), 5U);
  EXPECT_EQ(renormed(kRenorms[0], probs, int64_t{1} << 40), probs);
  EXPECT_EQ(renormed(kRenorms[1], probs, 0.5), top_two);
  EXPECT_EQ(kept(renormed(kRenorms[1], probs, 0.501)), 5U);
  EXPECT_EQ(renormed(kRenorms[1], probs, 1.0), probs);
  EXPECT_EQ(kept(renormed(kRenorms[1], {0.1, 0.9}, 0.9)), 1U);
}

TEST_P(Meaning, RenormOfRowsThatAreNoDistribution) {
  const Values odd{NAN, 1, -3, INFINITY, 0, 3};
  const Values out{0, 0.25, 0, 0, 0, 0.75};
  EXPECT_EQ(renormed(kRenorms[0], odd, 5), out);
  EXPECT_EQ(renormed(kRenorms[1], odd, 3.5), out);
  EXPECT_EQ(renormed(kRenorms[0], Values(9000, 0), 5), Values(9000, 0));
  EXPECT_EQ(renormed(kRenorms[1], Values(9000, 0), 0.5), Values(9000, 0));
}

// Entries that differ only in their last bits, so that every digit of the selection counts.
TEST_P(Meaning, RenormOfNearlyUniformRows) {
  Values probs(65536);
  for (size_t i = 0; i < probs.size(); ++i) probs[i] = 0x1p-16 * (1 + (i * 7919 % 1000) * 0x1p-23);
  renormed(kRenorms[0], probs, 30000);
  renormed(kRenorms[1], probs, 0.4);
}

TEST_P(Meaning, RenormWithALimitPerRow) {
  const Values counts{1, 50, 5000, 1 << 30, 0, -1};
  const Values masses{1e-9, 0.3, 0.999, 1, 0, -1};
  for (const DType dtype : {archload::kInt32, archload::kInt64, kFloat32, kBFloat16}) {
    const bool by_count = dtype.code == ARCHLOAD_DTYPE_INT;
    Instance instance = make(kRenorms[by_count ? 0 : 1], kFloat32, {6}, 20011);
    Arg& limits = instance.args[2];
    limits = tensor(limits.name, dtype, {6}, by_count ? counts : masses);
    limits.strides = {3};
    check(instance);
  }
}

// The last is more than a cluster's shared memory holds.
TEST_P(Meaning, RenormOfWholeVocabularies) {
  for (const char* op : kRenorms) {
    check(make(op, kFloat32, {2}, 128256));
    for (const int64_t width : {262144, 500000}) check(make(op, kFloat32, {1}, width));
  }
}

RUN_ON(Meaning, all_backends());

}  // namespace
}  // namespace ops_test
