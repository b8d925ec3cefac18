#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <tuple>

#include "cases.hpp"

namespace ops_test {
namespace {

constexpr int kPositions = 5;

// Follows heads through the steps of a call, with the error that each element may have.
class Heads {
 public:
  Heads(const Arg& tensor, int64_t size)
      : tensor_(tensor), size_(size), wanted_(tensor.values), slack_(wanted_.size()) {}

  void normalize(const Arg& weight, double eps) {
    for (size_t start = 0; start < wanted_.size(); start += size_) {
      double* head = &wanted_[start];
      const double root =
          std::sqrt(std::inner_product(head, head + size_, head, 0.0) / size_ + eps);
      for (int64_t i = 0; i < size_; ++i) {
        head[i] *= weight.values[i] / root;
        slack_[start + i] = std::fabs(head[i]) * 16 * kUlp;
      }
    }
  }

  void rotate(const Instance& call, bool rounds_products) {
    const Arg& table = call["cos_sin_cache"];
    const Values& positions = call["positions"].values;
    const bool neox = call.integer("is_neox") != 0;
    const int64_t pairs = width_of(table) / 2;
    const auto product = [&](double a, double b) {
      return rounds_products ? rounded(tensor_.dtype, a * b) : a * b;
    };
    for (size_t i = 0; i < wanted_.size(); ++i) {
      const auto [low, high] = rounded_span(tensor_.dtype, wanted_[i], slack_[i]);
      wanted_[i] = (low + high) / 2;
      slack_[i] = (high - low) / 2;
    }
    for (size_t start = 0; start < wanted_.size(); start += size_) {
      const double position = positions[start / (wanted_.size() / positions.size())];
      if (position < 0) continue;
      const Row angles = row_of(table, static_cast<int64_t>(position));
      for (int64_t i = 0; i < pairs; ++i) {
        const size_t first = start + (neox ? i : 2 * i);
        const size_t second = first + (neox ? pairs : 1);
        const auto [x, y, cos, sin] =
            std::tuple(wanted_[first], wanted_[second], angles[i], angles[pairs + i]);
        wanted_[first] = product(x, cos) - product(y, sin);
        wanted_[second] = product(y, cos) + product(x, sin);
        const double rounding = rounds_products ? 0 : (std::fabs(x) + std::fabs(y)) * kUlp;
        slack_[first] = slack_[second] =
            (slack_[first] + slack_[second] + rounding) * std::max(std::fabs(cos), std::fabs(sin));
      }
    }
  }

  void check(Judge& judge) const {
    for (int64_t i = 0; i < tensor_.count(); ++i) judge.near(tensor_, i, wanted_[i], slack_[i]);
  }

 private:
  const Arg& tensor_;
  int64_t size_;
  Values wanted_;
  Values slack_;
};

void check_rotary(const Instance& call, Judge& judge) {
  for (const char* name : {"query", "key"}) {
    if (!call.has_tensor(name)) continue;
    Heads heads(call[name], call.integer("head_size"));
    heads.rotate(call, call["cos_sin_cache"].dtype == call[name].dtype);
    heads.check(judge);
  }
}

void check_given_angles(const Instance& call, Judge& judge) {
  const Arg& cos = call["cos"];
  const Arg& sin = call["sin"];
  for (const std::string name : {"q", "k"}) {
    const Arg& heads = call[name];
    const int64_t width = width_of(heads);
    const int64_t head_size = heads.shape[2] * width;
    for (int64_t i = 0; i < heads.count(); ++i) {
      const int64_t batch = i / (heads.shape[1] * head_size) % cos.shape[0];
      const int64_t angle = batch * head_size + i % head_size;
      const double partner =
          i % width < width / 2 ? -heads.values[i + width / 2] : heads.values[i - width / 2];
      judge.near(call[name + "_out"], i,
                 rounded(heads.dtype, heads.values[i] * cos.values[angle]) +
                     rounded(heads.dtype, partner * sin.values[angle]));
    }
  }
}

void check_store(const Instance& call, Judge& judge) {
  for (const std::string name : {"k", "v"}) {
    const Arg& cache = call[name + "_cache"];
    const Values& source = call[name].written ? call[name].results : call[name].values;
    const int64_t width = cache.count() / cache.shape[0];
    Values wanted = cache.values;
    for (int64_t token = 0; token < call["indices"].count(); ++token) {
      const double slot = call["indices"].values[token];
      if (slot < 0 || slot == call.integer("reserved_skip_index")) continue;
      std::copy_n(source.begin() + token * width, width,
                  wanted.begin() + static_cast<int64_t>(slot) * width);
    }
    judge.exactly(cache, wanted);
  }
}

void check_steps(const Instance& call, Judge& judge) {
  for (const std::string name : {"q", "k"}) {
    Heads heads(call[name], width_of(call[name]));
    if (call.has_tensor("q_weight")) heads.normalize(call[name + "_weight"], call.real("eps"));
    if (call.has("positions")) heads.rotate(call, false);
    heads.check(judge);
  }
  if (call.has_tensor("indices")) check_store(call, judge);
}

void check_merge(const Instance& call, Judge& judge) {
  const Arg& merged = call["v_merged"];
  const Arg& v_a = call["v_a"];
  const Arg& v_b = call["v_b"];
  const int64_t width = width_of(merged);
  for (int64_t row = 0; row < call["s_a"].count(); ++row) {
    const auto mass = [&](const char* name) {
      const long double s = call[name].values[row];
      return std::isinf(s) ? 0 : std::exp(s);
    };
    const long double mass_a = mass("s_a");
    const long double mass_b = mass("s_b");
    const auto s = static_cast<double>(std::log(mass_a + mass_b));
    judge.near(call["s_merged"], row, s, std::isinf(s) ? 0 : (4 + std::fabs(s)) * kUlp);
    for (int64_t i = row * width; i < (row + 1) * width; ++i) {
      const double a = mass_a == 0 ? 0 : v_a.values[i] * (mass_a / (mass_a + mass_b));
      const double b = mass_b == 0 ? 0 : v_b.values[i] * (mass_b / (mass_a + mass_b));
      judge.near(merged, i, a + b, (std::fabs(a) + std::fabs(b)) * 32 * kUlp + 0x1p-125);
    }
  }
}

// The width is the number of pairs.
Instance make_rotary(Builder& call) {
  const int64_t size = 2 * call.width;
  call.in("positions", kInt64, {}).integers(0, kPositions - 1);
  call.in_out("query", call.dtype, {3, size})
      .in_out("key", call.dtype, {2, size})
      .scalar("head_size", size);
  call.table("cos_sin_cache", call.dtype, {kPositions, size}, 0.5);
  return call.scalar("is_neox", true).done_with_weights();
}

// The rows are the batch, and the width is the number of pairs.
Instance make_given_angles(Builder& call) {
  const int64_t size = 2 * call.width;
  call.out("q_out", call.dtype, {3, 2, size}).out("k_out", call.dtype, {1, 2, size});
  call.in("q", call.dtype, {3, 2, size}).in("k", call.dtype, {1, 2, size});
  return call.in("cos", call.dtype, {2, size}).in("sin", call.dtype, {2, size}).done();
}

Builder& with_heads(Builder& call) {
  return call.in_out("q", call.dtype, {3, call.width}).in_out("k", call.dtype, {2, call.width});
}

Builder& with_rotation(Builder& call) {
  call.table("cos_sin_cache", kFloat32, {kPositions, call.width / 2 * 2}, 0.5);
  return call.in("positions", kInt64, {}).integers(0, kPositions - 1).scalar("is_neox", true);
}

Builder& with_norms(Builder& call) {
  return call.table("q_weight", call.dtype, {call.width})
      .table("k_weight", call.dtype, {call.width})
      .scalar("eps", 1e-6);
}

Builder& with_caches(Builder& call) {
  const Shape shape{call.row_count() + 2, 2 * call.width};
  call.table("k_cache", call.dtype, shape).written().table("v_cache", call.dtype, shape).written();
  return call.in("indices", kInt64, {}).scalar("reserved_skip_index", 0);
}

Instance with_distinct_indices(Instance instance) {
  Values& indices = instance["indices"].values;
  std::iota(indices.rbegin(), indices.rend(), 1);
  return instance;
}

Instance make_store(Builder& call) {
  call.in("k", call.dtype, {2, call.width}).in("v", call.dtype, {2, call.width});
  return with_distinct_indices(with_caches(call).done());
}

Instance make_all_steps(Builder& call) {
  with_heads(call).in("v", call.dtype, {2, call.width});
  return with_distinct_indices(with_caches(with_norms(with_rotation(call))).done_with_weights());
}

Instance make_merge(Builder& call) {
  const Shape sums = call.rows.size() == 1 ? Shape{2} : Shape{};
  const Shape values = call.rows.size() == 1 ? Shape{2, call.width} : Shape{call.width};
  call.out("v_merged", call.dtype, values).out("s_merged", kFloat32, sums);
  call.in("v_a", call.dtype, values).in("s_a", kFloat32, sums, 3);
  return call.in("v_b", call.dtype, values).in("s_b", kFloat32, sums, 3).done();
}

const Registration kCases{
    {"rotary_embedding", make_rotary, check_rotary},
    {"apply_rope_with_cos_sin_cache_inplace",
     [](Builder& call) {
       return with_rotation(with_heads(call)).scalar("rope_dim", 0).done_with_weights();
     },
     check_steps, 256},
    {"fused_inplace_qknorm",
     [](Builder& call) { return with_norms(with_heads(call)).done_with_weights(); }, check_steps,
     256},
    {"apply_rotary_pos_emb", make_given_angles, check_given_angles, 256},
    {"store_cache", make_store, check_store},
    {"qk_norm_rope_store", make_all_steps, check_steps, 256},
    {"merge_state_v2", make_merge, check_merge},
};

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
    instance["positions"].values[3] = -1;
    check(instance);
  }
}

TEST_P(Meaning, RotaryLeavesTokensOfNegativePositions) {
  Instance instance = make("rotary_embedding", kBFloat16, {5}, 32);
  instance["positions"].assign({-1, -5, -0x1p32, -0x1p62, 4});
  const Arg query = check(instance)["query"];
  const int64_t outside = 4 * 3 * 64;
  EXPECT_TRUE(
      std::equal(query.values.begin(), query.values.begin() + outside, query.results.begin()));
}

TEST_P(Meaning, RotaryTakesInt32PositionsAndAnFp32Table) {
  for (const Shape& rows : {Shape{6}, Shape{2, 3}}) {
    Instance instance = make("rotary_embedding", kBFloat16, rows, 32);
    instance["positions"].dtype = kInt32;
    pad(instance["query"], 8);
    check(instance);
    instance.put(
        tensor("cos_sin_cache", kFloat32, {kPositions, 32}, normal_values(kPositions * 32, 3)));
    check(instance);
  }
}

TEST_P(Meaning, GivenAnglesServeAWholeBatchOfTransposedHeads) {
  for (const int64_t pairs : {32, 5}) {
    Instance instance = make("apply_rotary_pos_emb", kBFloat16, {4}, pairs);
    instance["q"].strides = {12 * pairs, 2 * pairs, 6 * pairs, 1};
    for (const char* name : {"cos", "sin"}) instance[name].shape[0] = 1;
    check(instance);
  }
}

TEST_P(Meaning, StoreSkipsReservedAndNegativeIndices) {
  for (const char* op : {"store_cache", "qk_norm_rope_store"}) {
    for (const int64_t width : {32, 33}) {
      for (const auto& [dtype, skipped] :
           {std::pair{kInt32, 0}, {kInt64, -1}, {kInt64, 3}, {kInt32, 8}}) {
        Instance instance = make(op, kBFloat16, {6}, width);
        instance.put(
            tensor("indices", dtype, {6},
                   {0, -1, skipped == 8 ? 8.0 : 2, 3, dtype == kInt64 ? 1 - 0x1p32 : -9, 7}));
        instance.set("reserved_skip_index", skipped);
        check(instance);
      }
    }
  }
}

TEST_P(Meaning, StoreTakesAnyDtypeAndTwoWidths) {
  for (const DType dtype : {archload::kFloat8E4M3, archload::kInt8, kInt64}) {
    for (const int64_t width : {5, 16, 320}) {
      Instance instance = make("store_cache", dtype, {4}, 32);
      instance.put(tensor("v", dtype, {4, width}, normal_values(4 * width, 1, 20)));
      instance.put(tensor("v_cache", dtype, {6, width}, Values(6 * width, 1)));
      check(instance);
    }
  }
}

// The fused call leaves out what its arguments leave out, and its layout does not matter.
TEST_P(Meaning, FusedStepsGiveTheBitsOfTheThreeInTurn) {
  const auto in_turn = [](Instance state, const char* op) {
    Instance step = make(op, state["q"].dtype, {state["q"].shape[0]}, width_of(state["q"]));
    for (Arg& arg : step.args) {
      if (!state.has(arg.name)) continue;
      const bool written = arg.written;
      arg = state[arg.name];
      arg.written = written;
    }
    for (const Arg& arg : check(step).args) {
      if (arg.written) state[arg.name].values = arg.results;
    }
    return state;
  };
  for (const DType dtype : kDtypes) {
    for (const auto& [tokens, width, rotated] : {std::tuple{3, 128, 128},
                                                 {3, 128, 96},
                                                 {3, 96, 32},
                                                 {3, 72, 40},
                                                 {2, 50, 20},
                                                 {1300, 64, 64}}) {
      for (int options = 0; options < 16; options += tokens > 3 ? 7 : 1) {
        Instance fused = make("qk_norm_rope_store", dtype, {tokens}, width);
        fused.put(tensor("cos_sin_cache", kFloat32, {kPositions, rotated},
                         normal_values(kPositions * rotated, 3)));
        fused["positions"].values[1] = -1;
        fused.set("is_neox", (options & 1) != 0);
        Instance wanted = (options & 2) != 0 ? in_turn(fused, "fused_inplace_qknorm") : fused;
        wanted = in_turn(wanted, "apply_rope_with_cos_sin_cache_inplace");
        if ((options & 4) != 0) wanted = in_turn(wanted, "store_cache");
        if ((options & 2) == 0) {
          for (const char* name : {"q_weight", "k_weight"}) fused.set(name, nullptr);
        }
        if ((options & 4) == 0) {
          for (const char* name : {"k_cache", "v_cache", "indices"}) fused.set(name, nullptr);
        }
        if ((options & 8) != 0) fused["q"].offset = 1;
        for (const Arg& arg : check(fused).args) {
          EXPECT_TRUE(!arg.written || arg.results == wanted[arg.name].values)
              << arg.name << describe(fused);
        }
      }
    }
  }
}

TEST_P(Meaning, FusedStepsOnSlicesOfOneProjectionWithNarrowerValues) {
  Instance instance = make("qk_norm_rope_store", kBFloat16, {7}, 64);
  instance.put(tensor("v", kBFloat16, {7, 2, 40}, normal_values(7 * 80, 1)));
  instance.put(tensor("v_cache", kBFloat16, {9, 2, 40}, Values(9 * 80, 1)));
  for (const auto& [name, offset] : {std::pair{"q", 0}, {"k", 192}, {"v", 320}}) {
    instance[name].storage = "qkv";
    instance[name].strides[0] = 400;
    instance[name].offset = offset;
  }
  check(instance);
}

constexpr std::array kParts{std::pair{"q", 0}, std::pair{"query", 0}, std::pair{"k", 1},
                            std::pair{"key", 1}, std::pair{"v", 2}};

// Gives a call these numbers of query, key and value heads, as tensors of their own.
Instance with_head_counts(Instance instance, const std::array<int64_t, 3>& counts) {
  for (const auto& [name, part] : kParts) {
    if (!instance.has(name)) continue;
    const Arg old = instance[name];
    const Shape shape{old.shape[0], counts[part], width_of(old)};
    instance.put(
        tensor(name, old.dtype, shape, normal_values(shape[0] * shape[1] * shape[2], part)));
    const std::string cache = std::string(name) + "_cache";
    if (!instance.has(cache)) continue;
    const Shape slots{instance[cache].shape[0], shape[1] * shape[2]};
    instance.put(tensor(cache, old.dtype, slots, Values(slots[0] * slots[1], 1)));
  }
  return instance;
}

Instance as_one_projection(Instance instance, const std::array<int64_t, 3>& counts) {
  for (const auto& [name, part] : kParts) {
    if (!instance.has(name)) continue;
    Arg& heads = instance[name];
    heads.storage = "qkv";
    heads.strides[0] = (counts[0] + counts[1] + counts[2]) * width_of(heads);
    heads.offset =
        std::accumulate(counts.begin(), counts.begin() + part, int64_t{0}) * width_of(heads);
  }
  return instance;
}

TEST_P(Meaning, OneProjectionGivesTheBitsOfSeparateTensors) {
  const auto compare = [](Instance call, const std::array<int64_t, 3>& counts) {
    call = with_head_counts(call, counts);
    if (call.has("positions")) call["positions"].values[1] = -0x1p32;
    if (call.has("indices")) call["indices"].values[0] = call["indices"].count() % 2 == 0 ? 0 : -1;
    const Instance wanted = run(backend(), call);
    for (const Arg& arg : check(as_one_projection(call, counts)).args) {
      EXPECT_TRUE(!arg.written || arg.results == wanted[arg.name].results)
          << arg.name << describe(call);
    }
  };
  using Counts = std::array<int64_t, 3>;
  for (const auto& [dtype, tokens, width, counts] :
       {std::tuple{kBFloat16, 3, 128, Counts{32, 8, 8}},
        {kFloat16, 4, 128, Counts{5, 2, 2}},
        {kBFloat16, 3, 64, Counts{3, 2, 1}},
        {kFloat16, 3, 256, Counts{3, 1, 1}},
        {kBFloat16, 3, 96, Counts{3, 2, 1}},
        {kFloat16, 20, 128, Counts{2, 1, 4}},
        {kBFloat16, backend().on_gpu ? 1100 : 2, 128, Counts{8, 4, 4}}}) {
    compare(make("rotary_embedding", dtype, {tokens}, width / 2), counts);
    compare(make("apply_rope_with_cos_sin_cache_inplace", dtype, {tokens}, width), counts);
    compare(make("fused_inplace_qknorm", dtype, {tokens}, width), counts);
    Instance fused = make("qk_norm_rope_store", dtype, {tokens}, width);
    compare(fused, counts);
    for (const char* name : {"q_weight", "k_weight"}) fused.set(name, nullptr);
    compare(fused, counts);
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

}  // namespace
}  // namespace ops_test
