#include <algorithm>
#include <cmath>

#include "cases.hpp"
#include "groups.hpp"

namespace ops_test {
namespace {

void check_group_quant(const Instance& call, Judge& judge) {
  const Arg& input = call["input"];
  const int64_t width = width_of(call["output_q"]);
  for (int64_t row = 0; row < rows_of(input); ++row) {
    const Row x = row_of(input, row);
    std::vector<Span> spans(width);
    for (int64_t i = 0; i < width; ++i) {
      spans[i] = {x[i], x[i]};
      if (call.integer("fuse_silu_and_mul") == 0) continue;
      const double silu = x[i] / (1 + std::exp(-x[i]));
      const Span gate =
          rounded_span(input.dtype, silu, std::fabs(silu) * (6 + 2 * std::fabs(x[i])) * kUlp);
      const double one = rounded(input.dtype, gate.low * x[width + i]);
      const double other = rounded(input.dtype, gate.high * x[width + i]);
      spans[i] = {std::min(one, other), std::max(one, other)};
    }
    check_groups(call, row, spans, judge);
  }
}

Instance make_groups(Builder& call, Groups groups, bool gated) {
  const int64_t width = groups.size * groups.count;
  call.out("output_q", archload::kFloat8E4M3, {width}).out("output_s", kFloat32, {groups.count});
  call.in("input", call.dtype, {gated ? 2 * width : width}, 3).scalar("group_size", groups.size);
  return call.scalar("scale_ue8m0", false).scalar("fuse_silu_and_mul", gated).done();
}

const Registration kCases{
    {"per_token_group_quant",
     [](Builder& call) { return make_groups(call, groups_near(call.width), false); },
     check_group_quant},
};

TEST_P(Meaning, GroupQuantisationOptions) {
  for (const DType dtype : kDtypes) {
    for (const int64_t size : {16, 64, 100, 256}) {
      for (int options = 0; options < 16; ++options) {
        Builder call("per_token_group_quant", dtype, {5}, size);
        Instance instance = make_groups(call, {size, 7}, (options & 1) != 0);
        if ((options & 2) != 0) instance["output_q"].dtype = archload::kInt8;
        instance.set("scale_ue8m0", (options & 4) != 0);
        if ((options & 8) != 0) instance["output_s"].strides = {1, 8};
        check(instance);
      }
    }
  }
}

TEST_P(Meaning, GatedGroupQuantisationOfManyRows) {
  Builder call("per_token_group_quant", kBFloat16, {301}, 1);
  check(make_groups(call, {128, 15}, true));
}

TEST_P(Meaning, GroupScalesPackAsExponents) {
  for (const int64_t size : {32, 33}) {
    Builder call("per_token_group_quant", kBFloat16, {2}, size);
    Instance instance = make_groups(call, {size, 5}, false);
    Values input(2 * 5 * size);
    const Values largest{448, -450, 224, 0, 7, 1792, 1792, 1792, 448, 896};
    for (size_t group = 0; group < largest.size(); ++group)
      input[group * size + 3] = largest[group];
    instance["input"].assign(input);
    instance.set("scale_ue8m0", true);
    instance.put(tensor("output_s", kInt32, {2, 2}));
    instance["output_s"].strides = {1, 4};
    // An empty group has the scale 1e-10 / 448, which rises to 2^-42.
    EXPECT_EQ(run(backend(), instance)["output_s"].results,
              (Values{0x557e807f, 0x79, 0x7f818181, 0x80}));
  }
}

TEST_P(Meaning, NanShowsInTheScaleOfInt8Codes) {
  for (const int64_t size : {128, 33}) {
    Builder call("per_token_group_quant", kBFloat16, {1}, size);
    Instance instance = make_groups(call, {size, 4}, false);
    instance["output_q"].dtype = archload::kInt8;
    instance["input"].values[size + 5] = NAN;
    for (const bool power_of_two : {false, true}) {
      instance.set("scale_ue8m0", power_of_two);
      const Values scales = run(backend(), instance)["output_s"].results;
      for (int group = 0; group < 4; ++group) EXPECT_EQ(std::isnan(scales[group]), group == 1);
    }
    instance.put(tensor("output_s", kInt32, {1, 1}));
    EXPECT_EQ(static_cast<int32_t>(run(backend(), instance)["output_s"].results[0]) >> 8 & 255,
              255);
  }
  Instance fused = make("fused_add_rmsnorm_group_quant", kBFloat16, {1}, 1024);
  fused["output_q"].dtype = archload::kInt8;
  fused["input"].values[5] = NAN;
  EXPECT_TRUE(std::isnan(run(backend(), fused)["output_s"].results[7]));
}

TEST_P(Meaning, NanShowsInFloat8CodesAmongZeros) {
  for (const char* op :
       {"sgl_per_token_quant_fp8", "fused_add_rmsnorm_quant_fp8", "per_token_group_quant"}) {
    Instance instance = make(op, kBFloat16, {1}, 1024);
    std::ranges::fill(instance["input"].values, 0);
    instance["input"].values[5] = NAN;
    EXPECT_TRUE(std::isnan(run(backend(), instance)["output_q"].results[5])) << op;
  }
}

TEST_P(Meaning, FusedGroupQuantisationIsTheTwoOpsInTurn) {
  for (const int64_t width : {1024, 7168}) {
    Instance fused = make("fused_add_rmsnorm_group_quant", kBFloat16, {3}, width);
    Instance norm = make("fused_add_rmsnorm", kBFloat16, {3}, width);
    for (const char* name : {"input", "residual", "weight"}) norm[name].values = fused[name].values;
    Instance quantize = make("per_token_group_quant", kBFloat16, {3}, width);
    quantize["input"].values = check(norm)["input"].results;
    fused = check(fused);
    quantize = check(quantize);
    EXPECT_EQ(fused["output_q"].results, quantize["output_q"].results);
    EXPECT_EQ(fused["output_s"].results, quantize["output_s"].results);
  }
}

}  // namespace

Groups groups_near(int64_t width) {
  const int64_t size = width % 128 == 0 ? 128 : width % 8 == 0 ? 16 : 16 + width % 29;
  return {size, (width + size - 1) / size};
}

// Where the values are exact, so must the results be.
void check_groups(const Instance& call, int64_t row, const std::vector<Span>& values,
                  Judge& judge) {
  const Arg& codes = call["output_q"];
  const int64_t size = call.integer("group_size");
  const bool power_of_two = call.has("scale_ue8m0") && call.integer("scale_ue8m0") != 0;
  const double limit = codes.dtype == archload::kInt8 ? 127 : 448;
  const auto single = [](double value) { return rounded(kFloat32, value); };
  const auto scale_of = [&](double largest) {
    const double scale = single(largest * single(1 / limit));
    return power_of_two ? std::exp2(std::ceil(std::log2(scale))) : scale;
  };
  const auto within = [&](const Arg& tensor, int64_t index, std::initializer_list<double> ends) {
    const auto [low, high] = std::minmax(ends);
    judge.near(tensor, index, (low + high) / 2, (high - low) / 2);
  };
  for (int64_t first = 0; first < std::ssize(values); first += size) {
    Span largest{single(1e-10), single(1e-10)};
    for (int64_t i = first; i < first + size; ++i) {
      largest.low = std::max({largest.low, values[i].low, -values[i].high});
      largest.high = std::max({largest.high, values[i].high, -values[i].low});
    }
    const int64_t start = row * width_of(codes) + first;
    within(call["output_s"], start / size, {scale_of(largest.low), scale_of(largest.high)});
    const double most = power_of_two ? 1 / scale_of(largest.low) : single(limit / largest.low);
    const double least = power_of_two ? 1 / scale_of(largest.high) : single(limit / largest.high);
    for (int64_t i = 0; i < size; ++i) {
      const auto [low, high] = values[first + i];
      within(codes, start + i,
             {single(low * least), single(low * most), single(high * least), single(high * most)});
    }
  }
}

}  // namespace ops_test
