// The gated activations.
#include <string_view>

#include "activation/problems.hpp"
#include "base/dispatch.hpp"

namespace common_ops {
namespace {

template <Activation kActivation>
void gated(const Context& call, MutableTensor out, Tensor input, Optional<bool> enable_pdl) {
  ActivationProblem problem;
  problem.activation = kActivation;
  problem.dtype = float_dtype(input);
  require_least_ndim(input, 1);
  ARCHLOAD_REQUIRE(input.size(-1) % 2 == 0, "'input' must have an even last axis, not shape %s",
                   input.shape_text().text);
  const int axes = input.ndim() - 1;
  const int64_t width = input.size(-1) / 2;
  out.require_dtype(input.dtype());
  out.require_ndim(input.ndim());
  require_leading_shape(out, input, axes);
  ARCHLOAD_REQUIRE(out.size(-1) == width, "'out' must be half as wide as 'input', %lld, not %lld",
                   lld(width), lld(out.size(-1)));
  require_dense_rows(input);
  require_dense_rows(out);
  require_safe_memory(call, {{&out}}, {&input});
  if (out.numel() == 0) return;

  problem.shape = map_rows(axes, width, {{&input, &problem.gate}, {&out, &problem.out}});
  problem.up = problem.gate;
  problem.up.data =
      static_cast<char*>(problem.gate.data) + width * archload::dtype_bytes(input.dtype());
  dispatch(call, problem, enable_pdl);
}

Activation activation_named(std::string_view name) {
  if (name == "silu") return Activation::kSilu;
  if (name == "gelu") return Activation::kGelu;
  ARCHLOAD_REQUIRE(name == "gelu_tanh",
                   "'activation' must be 'silu', 'gelu' or 'gelu_tanh', not '%.*s'",
                   static_cast<int>(name.size()), name.data());
  return Activation::kGeluTanh;
}

void activate_and_mul(const Context& call, MutableTensor out, Tensor gate, Tensor up,
                      const char* activation, Optional<bool> enable_pdl) {
  ActivationProblem problem;
  problem.activation = activation_named(activation);
  problem.dtype = float_dtype(gate);
  require_least_ndim(gate, 1);
  require_dense_rows(gate);
  require_like(up, gate);
  require_like(out, gate);
  require_safe_memory(call, {{&out}}, {&gate, &up});
  if (out.numel() == 0) return;

  problem.shape = map_rows(gate.ndim() - 1, gate.size(-1),
                           {{&gate, &problem.gate}, {&up, &problem.up}, {&out, &problem.out}});
  dispatch(call, problem, enable_pdl);
}

constexpr auto& silu_and_mul = gated<Activation::kSilu>;
constexpr auto& gelu_and_mul = gated<Activation::kGelu>;
constexpr auto& gelu_tanh_and_mul = gated<Activation::kGeluTanh>;

ARCHLOAD_OP(silu_and_mul, "out, input, enable_pdl=None")
ARCHLOAD_RETURNS(silu_and_mul,
                 "out = input.dtype[*input.shape[:-1], input.shape[-1] / 2] by default")
ARCHLOAD_EXAMPLE(silu_and_mul, "out=f32[64,4096], input=f32[64,8192]:-8..8", 1e-5)

ARCHLOAD_OP(gelu_and_mul, "out, input, enable_pdl=None")
ARCHLOAD_RETURNS(gelu_and_mul,
                 "out = input.dtype[*input.shape[:-1], input.shape[-1] / 2] by default")
ARCHLOAD_EXAMPLE(gelu_and_mul, "out=f32[64,4096], input=f32[64,8192]:-8..8", 1e-5)

ARCHLOAD_OP(gelu_tanh_and_mul, "out, input, enable_pdl=None")
ARCHLOAD_RETURNS(gelu_tanh_and_mul,
                 "out = input.dtype[*input.shape[:-1], input.shape[-1] / 2] by default")
ARCHLOAD_EXAMPLE(gelu_tanh_and_mul, "out=f32[64,4096], input=f32[64,8192]:-8..8", 1e-5)

ARCHLOAD_OP(activate_and_mul, "out, gate, up, activation='silu', enable_pdl=None")
ARCHLOAD_RETURNS(activate_and_mul, "out = like(gate) by default")
ARCHLOAD_EXAMPLE(activate_and_mul, "out=f32[64,4096], gate=f32[64,4096]:-8..8, up=f32[64,4096]",
                 1e-5)

}  // namespace
}  // namespace common_ops
