// Bad arguments get an error that names the op and the argument, and nothing is written.
#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "cases.hpp"

namespace ops_test {
namespace {

class Refuses : public BackendTest {
 protected:
  static void expect_refused(const Staged& staged, const std::string& op, const std::string& name) {
    try {
      staged.call();
      ADD_FAILURE() << op << " took a bad " << name;
    } catch (const archload::Error& error) {
      const std::string message = error.what();
      EXPECT_EQ(error.code(), ARCHLOAD_INVALID_ARGUMENT) << message;
      EXPECT_NE(message.find(op), std::string::npos) << message;
      EXPECT_NE(message.find("'" + name + "'"), std::string::npos) << name << ": " << message;
    }
    EXPECT_TRUE(staged.untouched()) << op << " wrote before refusing " << name;
  }

  static void expect_refused(const Instance& instance, const std::string& name) {
    SCOPED_TRACE(describe(instance));
    expect_refused(Staged(backend(), instance), instance.op, name);
  }

  // Spoils each tensor of each op in turn, where `spoil` returns true.
  template <class Spoil>
  static void spoil_each_tensor(Spoil spoil) {
    for (const std::string& op : all_ops()) {
      const Instance good = make(op, kBFloat16, {3}, 16);
      for (const Arg& arg : good.args) {
        Instance bad = good;
        if (arg.is_tensor && spoil(bad[arg.name])) expect_refused(bad, arg.name);
      }
    }
  }

  static void reshape(Arg& tensor, const Shape& shape) {
    tensor.shape = shape;
    tensor.strides = dense_strides(shape);
    tensor.values.clear();
  }

  static void expect_shape_refused(const char* op, const char* name, const Shape& shape) {
    Instance instance = make(op, kBFloat16, {3}, 16);
    reshape(instance[name], shape);
    expect_refused(instance, name);
  }

  static void expect_scalar_refused(const char* op, const char* name, auto value) {
    Instance instance = make(op, kBFloat16, {3}, 16);
    instance.set(name, value);
    expect_refused(instance, name);
  }
};

TEST_P(Refuses, UnsupportedDtypes) {
  spoil_each_tensor([](Arg& tensor) {
    tensor.dtype = archload::kFloat64;
    return true;
  });
}

TEST_P(Refuses, MixedDtypes) {
  for (const auto& [op, name] : {std::pair{"rmsnorm", "out"},
                                 {"rmsnorm", "weight"},
                                 {"fused_add_rmsnorm", "residual"},
                                 {"silu_and_mul", "out"},
                                 {"rotary_embedding", "key"},
                                 {"rotary_embedding", "cos_sin_cache"},
                                 {"apply_rope_with_cos_sin_cache_inplace", "cos_sin_cache"},
                                 {"fused_inplace_qknorm", "k_weight"},
                                 {"store_cache", "v_cache"},
                                 {"moe_sum", "output_tensor"},
                                 {"merge_state_v2", "v_b"},
                                 {"merge_state_v2", "s_b"},
                                 {"top_p_renorm_probs", "out"}}) {
    Instance instance = make(op, kBFloat16, {3}, 16);
    instance[name].dtype = archload::kFloat16;
    expect_refused(instance, name);
  }
}

TEST_P(Refuses, TooFewRows) {
  spoil_each_tensor([](Arg& tensor) {
    // These set the number of rows, or may have any.
    const std::string models =
        " input gate positions gating_output v_a probs cos_sin_cache cumsum_buffer ";
    if (tensor.name == "topk_ids" && !tensor.written) return false;
    Shape shape = tensor.shape;
    --shape[0];
    reshape(tensor, shape);
    return models.find(" " + tensor.name + " ") == std::string::npos;
  });
}

TEST_P(Refuses, WrongShapes) {
  expect_shape_refused("rmsnorm", "out", {3, 17});
  expect_shape_refused("rmsnorm", "input", {});
  expect_shape_refused("rmsnorm", "weight", {1, 16});
  expect_shape_refused("silu_and_mul", "input", {3, 33});
  expect_shape_refused("silu_and_mul", "out", {3, 32});
  expect_shape_refused("rotary_embedding", "positions", {3, 1, 1});
  expect_shape_refused("rotary_embedding", "query", {3, 33});
  expect_shape_refused("rotary_embedding", "key", {3, 2, 16});
  expect_shape_refused("rotary_embedding", "cos_sin_cache", {5, 34});
  expect_shape_refused("rotary_embedding", "cos_sin_cache", {5, 15});
  expect_shape_refused("rotary_embedding", "cos_sin_cache", {0, 32});
  expect_shape_refused("apply_rotary_pos_emb", "cos", {3, 2, 16});
  expect_shape_refused("sgl_per_token_quant_fp8", "output_q", {3, 17});
  expect_shape_refused("sgl_per_token_quant_fp8", "output_s", {3, 2});
  expect_shape_refused("topk_softmax", "topk_weights", {3, 17});
  expect_shape_refused("topk_softmax", "topk_ids", {3, 7});
  expect_shape_refused("merge_state_v2", "s_merged", {3, 2, 1});
  expect_shape_refused("top_k_renorm_probs", "probs", {48});
  expect_shape_refused("fused_inplace_qknorm", "k", {3, 2, 8});
  expect_shape_refused("store_cache", "k_cache", {5, 31});
  expect_shape_refused("per_token_group_quant", "output_s", {3, 2});
  expect_shape_refused("moe_sum", "output_tensor", {3, 17});
  expect_shape_refused("apply_token_bitmask_inplace", "bitmask", {3, 0});
}

TEST_P(Refuses, BadOptionalTensors) {
  for (const auto& [op, name, dtype, size] :
       {std::tuple{"topk_softmax", "correction_bias", kFloat32, 15},
        {"topk_softmax", "correction_bias", kBFloat16, 16},
        {"top_k_renorm_probs", "top_k_per_row", archload::kInt32, 2},
        {"top_k_renorm_probs", "top_k_per_row", kFloat32, 3},
        {"top_p_renorm_probs", "top_p_per_row", archload::kInt32, 3}}) {
    Instance instance = make(op, kBFloat16, {3}, 16);
    instance[name] = tensor(name, dtype, {size});
    expect_refused(instance, name);
  }
}

TEST_P(Refuses, BadScalars) {
  expect_scalar_refused("rmsnorm", "eps", -1.0);
  expect_scalar_refused("fused_add_rmsnorm", "eps", NAN);
  expect_scalar_refused("activate_and_mul", "activation", "relu");
  expect_scalar_refused("rotary_embedding", "head_size", 0);
  expect_scalar_refused("topk_softmax", "moe_softcapping", INFINITY);
  expect_scalar_refused("top_k_renorm_probs", "top_k", 0);
  expect_scalar_refused("top_p_renorm_probs", "top_p", 0.0);
  expect_scalar_refused("top_p_renorm_probs", "top_p", NAN);
  expect_scalar_refused("apply_rope_with_cos_sin_cache_inplace", "rope_dim", 8);
  expect_scalar_refused("qk_norm_rope_store", "k_weight", nullptr);
  expect_scalar_refused("qk_norm_rope_store", "indices", nullptr);
  for (const int size : {8, 32, 512})
    expect_scalar_refused("per_token_group_quant", "group_size", size);
  expect_scalar_refused("moe_fused_gate", "topk", 7);
  expect_scalar_refused("moe_fused_gate", "scoring_func", "tanh");
  expect_scalar_refused("moe_fused_gate", "num_fused_shared_experts", 8);
  expect_scalar_refused("moe_fused_gate", "num_expert_group", 3);
  expect_scalar_refused("moe_fused_gate", "topk_group", 0);
  expect_scalar_refused("moe_align_block_size", "num_experts", 1 << 20);
  expect_scalar_refused("moe_align_block_size", "block_size", 0);
  expect_scalar_refused("sample", "seeds", nullptr);
  expect_scalar_refused("sample", "temperature", -1.0);
  expect_scalar_refused("sample", "top_p", NAN);
  expect_scalar_refused("sample", "min_p", 1.5);
}

// A GPU's failed assertion spoils its context, so each call gets a process of its own.
TEST_P(Refuses, IndicesPastTheirTables) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto expect_stopped = [](Instance instance, const std::string& name, double past) {
    instance[name].values.back() = past;
    if (!backend().on_gpu) return expect_refused(instance, name);
    const auto call = [&] {
      try {
        run(backend(), instance);
      } catch (const std::exception&) {
        std::_Exit(1);
      }
    };
    EXPECT_DEATH(call(), "each of '" + name + "' is below") << describe(instance);
  };
  // The widths lead to different kernels.
  for (const int64_t width : {64, 13}) {
    expect_stopped(make("rotary_embedding", kBFloat16, {3}, width), "positions", 5);
    expect_stopped(make("store_cache", kBFloat16, {3}, width), "indices", 5);
    expect_stopped(make("qk_norm_rope_store", kBFloat16, {3}, width), "positions", 0x1p32);
    expect_stopped(make("qk_norm_rope_store", kBFloat16, {3}, width), "indices", 0x1p32 - 1);
  }
  Instance unstored = make("qk_norm_rope_store", kBFloat16, {3}, 64);
  for (const char* name : {"k_cache", "v_cache", "indices"}) unstored.set(name, nullptr);
  expect_stopped(unstored, "positions", 5);
  for (const auto& [name, past] : {std::pair{"positions", 5}, {"indices", 5}}) {
    Instance instance = make("qk_norm_rope_store", kBFloat16, {3}, 128);
    for (const auto& [part, first_head] : {std::pair{"q", 0}, {"k", 3}, {"v", 5}}) {
      instance[part].storage = "qkv";
      instance[part].strides[0] = 7 * 128;
      instance[part].offset = first_head * 128;
    }
    expect_stopped(instance, name, past);
  }
  for (const int64_t tokens : {3, 700}) {
    expect_stopped(make("moe_align_block_size", kBFloat16, {tokens}, 8), "topk_ids", 8);
  }
  Instance masked = make("apply_token_bitmask_inplace", kBFloat16, {3}, 64);
  masked.put(tensor("indices", kInt32, {2}, {0, 1}));
  expect_stopped(masked, "indices", 3);
}

TEST_P(Refuses, GapsWithinARow) {
  spoil_each_tensor([](Arg& tensor) {
    for (int64_t& stride : tensor.strides) stride *= 2;
    return tensor.shape.back() >= 8;  // the others hold one value for each row, at any stride
  });
}

TEST_P(Refuses, ThreeLevelsOfRows) {
  Instance instance = make("silu_and_mul", kBFloat16, {2, 2, 2}, 16);
  pad(instance["input"], 8);
  expect_refused(instance, "input");
}

TEST_P(Refuses, OutputsThatOverlapThemselves) {
  spoil_each_tensor([](Arg& tensor) {
    --tensor.strides[0];
    return tensor.written && tensor.shape[0] > 1;
  });
}

TEST_P(Refuses, OutputsThatOverlapAnotherTensor) {
  for (const std::string& op : all_ops()) {
    const Instance good = make(op, kBFloat16, {3}, 16);
    for (const Arg& output : good.args) {
      for (const Arg& other : good.args) {
        if (!output.written || !other.is_tensor || &other == &output || other.count() == 1)
          continue;
        Instance bad = good;
        bad[output.name].storage = other.storage;
        bad[output.name].offset = 1;
        expect_refused(bad, output.name);
      }
    }
  }
}

TEST_P(Refuses, InPlaceWhereItWouldRace) {
  for (const auto& [op, output, other] : {std::tuple{"fused_add_rmsnorm", "residual", "input"},
                                          {"silu_and_mul", "out", "input"},
                                          {"merge_state_v2", "s_merged", "s_a"},
                                          {"top_k_renorm_probs", "out", "probs"}}) {
    Instance instance = make(op, kBFloat16, {3}, 16);
    instance[output].storage = other;
    expect_refused(instance, output);
  }
}

TEST_P(Refuses, BadAddressesAndDevices) {
  for (const std::string& op : all_ops()) {
    const Instance instance = make(op, kFloat32, {3}, 16);
    const Arg& last = *std::find_if(instance.args.rbegin(), instance.args.rend(),
                                    [](const Arg& arg) { return arg.is_tensor; });
    Staged staged(backend(), instance);
    char* data = static_cast<char*>(staged.views.back().raw().data);
    const archload::Device other = backend().on_gpu ? archload::cpu() : archload::cuda(0);
    for (const auto& [address, device] :
         {std::pair{data + 1, backend().device()}, {nullptr, backend().device()}, {data, other}}) {
      staged.views.back() = {address, device, last.dtype, last.shape};
      expect_refused(staged, op, last.name);
    }
  }
}

RUN_ON(Refuses, all_backends());

}  // namespace
}  // namespace ops_test
