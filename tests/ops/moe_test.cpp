#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "cases.hpp"

namespace ops_test {
namespace {

struct Routing {
  const Arg& logits;
  const Values& bias;
  bool sigmoid = false;
  double cap = 0;
  int64_t shared = 0;
  int64_t groups = 1;
  int64_t kept_groups = 1;
  double factor = 1;
  double shared_weight = 1;
};

// Largest first, and NaN last.
std::vector<int> falling_order(const Values& keys) {
  std::vector<int> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int a, int b) {
    return keys[a] > keys[b] || (std::isnan(keys[b]) && !std::isnan(keys[a]));
  });
  return order;
}

void check_routing(const Instance& call, const Routing& routing, Judge& judge) {
  const Arg& ids = call["topk_ids"];
  const Arg& out = call["topk_weights"];
  const int64_t experts = width_of(routing.logits);
  const int64_t size = experts / routing.groups;
  const int64_t k = width_of(ids) - routing.shared;
  for (int64_t row = 0; row < rows_of(routing.logits); ++row) {
    Values keys(experts);
    Values weights(experts);
    for (int64_t i = 0; i < experts; ++i) {
      double z = row_of(routing.logits, row)[i];
      if (routing.cap != 0) z = routing.cap * std::tanh(z / routing.cap);
      weights[i] = 1 / (1 + std::exp(-z));
      keys[i] = (routing.sigmoid ? weights[i] : z) + (routing.bias.empty() ? 0 : routing.bias[i]);
    }
    std::vector<int> order = falling_order(keys);
    if (!routing.sigmoid) {
      for (int64_t i = 0; i < experts; ++i)
        weights[i] = std::isnan(keys[i]) ? 0 : std::exp(keys[i] - keys[order[0]]);
    }
    double total = routing.sigmoid ? 1 : std::accumulate(weights.begin(), weights.end(), 0.0);

    Values scores(routing.groups);
    std::vector<int> counted(routing.groups);
    for (const int id : order) scores[id / size] += counted[id / size]++ < 2 ? keys[id] : 0;
    std::vector<int> kept = falling_order(scores);
    kept.resize(routing.kept_groups);
    std::erase_if(order, [&](int id) { return std::ranges::count(kept, id / size) == 0; });

    // fp32 may turn two sigmoid keys around if they differ only in their last bits.
    const int64_t start = row * width_of(ids);
    for (int64_t rank = 0; routing.sigmoid && rank < k; ++rank) {
      const auto got = std::find(order.begin() + rank, order.end(), ids.results[start + rank]);
      if (got == order.end()) continue;
      const double gap = keys[order[rank]] - keys[*got];
      if (gap > 0 && gap < 4 * kUlp) std::rotate(order.begin() + rank, got, got + 1);
    }
    if (call.integer("renormalize") != 0) {
      total = 0;
      for (int64_t rank = 0; rank < k; ++rank) total += weights[order[rank]];
    }
    for (int64_t rank = 0; rank < k; ++rank) {
      judge.near(ids, start + rank, order[rank]);
      judge.within_ulps(out, start + rank,
                        weights[order[rank]] / (total == 0 ? 1 : total) * routing.factor,
                        routing.cap != 0 ? 256 : 64);
    }
    for (int64_t slot = 0; slot < routing.shared; ++slot) {
      judge.near(ids, start + k + slot, experts + slot);
      judge.near(out, start + k + slot, routing.shared_weight);
    }
  }
}

void check_softmax(const Instance& call, Judge& judge) {
  check_routing(
      call,
      {call["gating_output"], call["correction_bias"].values, false, call.real("moe_softcapping")},
      judge);
}

void check_sigmoid(const Instance& call, Judge& judge) {
  check_routing(call, {call["gating_output"], call["correction_bias"].values, true}, judge);
}

void check_gate(const Instance& call, Judge& judge) {
  const bool sigmoid = std::string(call["scoring_func"].scalar.as.string) == "sigmoid";
  const bool applies = call.integer("apply_routed_scaling_factor_on_output") != 0;
  const double factor = call.real("routed_scaling_factor");
  check_routing(
      call,
      {call["scores"], call["bias"].values, sigmoid, sigmoid ? 0 : call.real("moe_softcapping"),
       call.integer("num_fused_shared_experts"), call.integer("num_expert_group"),
       call.integer("topk_group"), applies ? factor : 1, applies ? 1 : 1 / factor},
      judge);
}

void check_align(const Instance& call, Judge& judge) {
  const Values& ids = call["topk_ids"].values;
  const int64_t block = call.integer("block_size");
  Values sorted = call["sorted_token_ids"].values;
  Values experts = call["experts_ids"].values;
  if (call.integer("pad_sorted_token_ids") != 0) std::ranges::fill(sorted, ids.size());
  int64_t slot = 0;
  const int64_t first = call.integer("ignore_invalid_expert") != 0 ? 0 : -1;
  for (int64_t expert = first; expert < call.integer("num_experts") - 1; ++expert) {
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] != expert) continue;
      experts.at(slot / block) = expert;
      sorted.at(slot++) = i;
    }
    slot = (slot + block - 1) / block * block;
  }
  judge.exactly(call["sorted_token_ids"], sorted);
  judge.exactly(call["experts_ids"], experts);
  judge.near(call["num_tokens_post_pad"], 0, slot);
  judge.exactly(call["cumsum_buffer"], call["cumsum_buffer"].values);
}

void check_sum(const Instance& call, Judge& judge) {
  const Arg& input = call["input_tensor"];
  const Arg& out = call["output_tensor"];
  const double factor = call.has("routed_scaling_factor") ? call.real("routed_scaling_factor") : 1;
  const int64_t terms = input.shape[1];
  for (int64_t i = 0; i < out.count(); ++i) {
    double sum = 0;
    double size = 0;
    for (int64_t term = 0; term < terms; ++term) {
      const double value = row_of(input, i / width_of(out) * terms + term)[i % width_of(out)];
      sum += value;
      size += std::fabs(value);
    }
    judge.near(out, i, sum * factor, size * factor * terms * kUlp);
  }
}

// The width is the number of experts.
Builder& routed(Builder& call, const char* logits, int64_t k) {
  return call.out("topk_weights", kFloat32, {k})
      .out("topk_ids", kInt32, {k})
      .in(logits, call.dtype, {call.width}, 2);
}

Instance make_softmax(Builder& call) {
  routed(call, "gating_output", std::min<int64_t>(call.width, 8)).scalar("renormalize", false);
  return call.scalar("moe_softcapping", 0.0).none("correction_bias").done_with_weights();
}

Instance make_sigmoid(Builder& call) {
  routed(call, "gating_output", std::min<int64_t>(call.width, 8)).scalar("renormalize", false);
  return call.none("correction_bias").done_with_weights();
}

Instance make_gate(Builder& call, int64_t k, int64_t groups, int64_t kept_groups) {
  routed(call, "scores", k).table("bias", kFloat32, {call.width}, 0.1).scalar("topk", k);
  call.scalar("scoring_func", "sigmoid")
      .scalar("num_fused_shared_experts", 0)
      .scalar("renormalize", true);
  call.scalar("routed_scaling_factor", 2.5).scalar("apply_routed_scaling_factor_on_output", false);
  call.scalar("moe_softcapping", 0.0)
      .scalar("num_expert_group", groups)
      .scalar("topk_group", kept_groups);
  return call.done_with_weights();
}

Instance make_usual_gate(Builder& call) {
  return call.width % 16 == 0 ? make_gate(call, 8, 8, 4)
                              : make_gate(call, std::min<int64_t>(call.width, 8), 1, 1);
}

// Some ids are padding, and the buffers are as small as they may be.
Instance make_align(Builder& call, int64_t buckets, int64_t block) {
  const int64_t count = call.row_count() * call.width;
  const int64_t blocks = (count + std::min(count, buckets) * (block - 1)) / block;
  call.in("topk_ids", kInt32, {call.width})
      .integers(-2, buckets - 2)
      .scalar("num_experts", buckets)
      .scalar("block_size", block);
  call.table("sorted_token_ids", kInt32, {blocks * block}, 9)
      .written()
      .table("experts_ids", kInt32, {blocks}, 9)
      .written();
  call.table("num_tokens_post_pad", kInt32, {1}, 9)
      .written()
      .table("cumsum_buffer", kInt32, {buckets + 1}, 9)
      .written();
  return call.scalar("pad_sorted_token_ids", true).done_with("ignore_invalid_expert");
}

Builder& summed(Builder& call, int64_t terms) {
  return call.out("output_tensor", call.dtype, {call.width})
      .in("input_tensor", call.dtype, {terms, call.width});
}

const Registration kCases{
    {"topk_softmax", make_softmax, check_softmax, 256},
    {"topk_sigmoid", make_sigmoid, check_sigmoid, 256},
    {"moe_fused_gate", make_usual_gate, check_gate, 256},
    {"moe_align_block_size", [](Builder& call) { return make_align(call, 9, 4); }, check_align, 8,
     false},
    {"moe_sum", [](Builder& call) { return summed(call, 2).done(); }, check_sum},
    {"moe_sum_reduce",
     [](Builder& call) { return summed(call, 3).scalar("routed_scaling_factor", 2.5).done(); },
     check_sum},
};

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

TEST_P(Meaning, GateOptions) {
  for (const auto& [experts, k, groups, kept] : {std::tuple{256, 9, 8, 4},
                                                 {128, 32, 16, 5},
                                                 {384, 8, 1, 1},
                                                 {160, 6, 8, 3},
                                                 {64, 5, 64, 7},
                                                 {512, 40, 2, 1}}) {
    for (int options = 0; options < 32; ++options) {
      Builder call("moe_fused_gate", kDtypes[options % 3], {3}, experts);
      Instance instance = make_gate(call, k, groups, kept);
      if ((options & 1) != 0) instance.set("scoring_func", "softmax");
      if ((options & 2) != 0) instance.set("num_fused_shared_experts", 2);
      instance.set("renormalize", (options & 4) != 0);
      instance.set("apply_routed_scaling_factor_on_output", (options & 8) != 0);
      if ((options & 16) != 0) instance.set("bias", nullptr);
      if (options % 7 == 0) instance.set("moe_softcapping", 5.0);
      check(instance);
    }
  }
}

TEST_P(Meaning, GateRanksNanLastAndTiesByTheLowerGroup) {
  for (const int64_t size : {4, 5}) {
    for (const char* scoring : {"sigmoid", "softmax"}) {
      Builder call("moe_fused_gate", kFloat32, {1}, 4 * size);
      Instance instance = make_gate(call, 3, 4, 2);
      instance.set("scoring_func", scoring);
      instance.set("bias", nullptr);
      Values scores(4 * size, NAN);
      for (const int64_t group : {1, 2, 3}) scores[group * size + 1] = scores[group * size + 3] = 1;
      instance["scores"].assign(scores);
      const double first = size + 1;
      EXPECT_EQ(check(instance)["topk_ids"].results, (Values{first, first + 2, first + size}));
    }
  }
}

TEST_P(Meaning, GateDividesAnEmptySumByOne) {
  Instance instance = make("moe_fused_gate", kFloat32, {1}, 64);
  instance["scores"].assign(Values(64, -INFINITY));
  EXPECT_EQ(check(instance)["topk_weights"].results, Values(8, 0));
}

TEST_P(Meaning, AlignSortsStably) {
  for (const auto& [tokens, buckets, block] : {std::tuple{1, 129, 16},
                                               {64, 257, 64},
                                               {8, 129, 64},
                                               {128, 33, 4},
                                               {3, 1024, 128},
                                               {700, 3000, 3},
                                               {5000, 65, 128},
                                               {9, 1, 1}}) {
    for (const bool pads : {true, false}) {
      Builder call("moe_align_block_size", kInt32, {tokens}, 8);
      Instance instance = make_align(call, buckets, block);
      instance.set("pad_sorted_token_ids", pads);
      check(instance);
      std::ranges::fill(instance["topk_ids"].values, buckets - 2);
      check(instance);
    }
  }
}

TEST_P(Meaning, AlignTakesInt64IdsAndCanIgnorePadding) {
  for (const int64_t tokens : {5, 700}) {
    for (const DType dtype : {kInt32, kInt64}) {
      for (const bool ignores : {true, false}) {
        Builder call("moe_align_block_size", kInt32, {tokens}, 8);
        Instance instance = make_align(call, 9, 4);
        instance["topk_ids"].dtype = dtype;
        if (dtype == kInt64) instance["topk_ids"].values[2] = -0x1p32;
        instance.set("ignore_invalid_expert", ignores);
        check(instance);
      }
    }
  }
}

TEST_P(Meaning, GateTakesABiasOfAnyFloatDtype) {
  for (const int64_t experts : {256, 60}) {
    Instance instance = make("moe_fused_gate", kFloat32, {3}, experts);
    instance.put(tensor("bias", kBFloat16, {experts}, normal_values(experts, 2, 0.1)));
    check(instance);
  }
}

TEST_P(Meaning, SumOfAnyNumberOfExperts) {
  for (const int64_t terms : {0, 1, 8, 19}) {
    for (const int64_t width : {64, 65, 32768}) {
      Builder call("moe_sum", kBFloat16, {3}, width);
      check(summed(call, terms).done());
    }
  }
}

}  // namespace
}  // namespace ops_test
