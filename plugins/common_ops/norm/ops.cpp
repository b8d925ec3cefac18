// The norms, and the quantisations that need a whole row.
#include "base/dispatch.hpp"
#include "norm/problems.hpp"
#include "quantization/checks.hpp"

namespace common_ops {
namespace {

enum class Weighting : uint8_t { kPlain, kGemma };

NormProblem describe_input(NormSteps steps, const Tensor& input) {
  NormProblem problem;
  problem.steps = steps;
  problem.dtype = float_dtype(input);
  require_least_ndim(input, 1);
  require_dense_rows(input);
  return problem;
}

void describe_norm(NormProblem& problem, const Tensor& input, const Tensor& weight,
                   Weighting weighting, double eps) {
  problem.weight = describe_weight(weight, input, input.size(-1));
  if (weighting == Weighting::kGemma) problem.weight_offset = 1;
  problem.eps = checked_eps(eps);
}

// The outputs may have more rows than the input.
void require_quantized(const Tensor& codes, const Tensor& scales, const Tensor& input) {
  input.require_ndim(2);
  codes.require_dtype(archload::kFloat8E4M3);
  ARCHLOAD_REQUIRE(
      codes.ndim() == 2 && codes.size(0) >= input.size(0) && codes.size(1) == input.size(1),
      "'%s' must have the shape of '%s', %s, or more rows, not %s", codes.name(), input.name(),
      input.shape_text().text, codes.shape_text().text);
  require_dense_rows(codes);
  scales.require_dtype(archload::kFloat32);
  const bool one_per_row = scales.ndim() == 1 || (scales.ndim() == 2 && scales.size(1) == 1);
  ARCHLOAD_REQUIRE(one_per_row && scales.size(0) >= input.size(0),
                   "'%s' must have shape [%lld] or [%lld, 1], or more rows, not %s", scales.name(),
                   lld(input.size(0)), lld(input.size(0)), scales.shape_text().text);
}

void run_norm(const Context& call, NormProblem& problem, const Tensor& input, const Tensor& out,
              const Tensor* residual, const Tensor* scales, Optional<bool> enable_pdl,
              bool constant_weights) {
  problem.shape = map_rows(input.ndim() - 1, input.size(-1),
                           {{&input, &problem.input},
                            {&out, &problem.out},
                            {residual, &problem.residual},
                            {scales, &problem.scales}});
  if (problem.shape.width > 0 || scales != nullptr) {
    dispatch(call, problem, enable_pdl, constant_weights);
  }
}

template <Weighting kWeighting>
void norm(const Context& call, MutableTensor out, Tensor input, Tensor weight, double eps,
          Optional<bool> enable_pdl, bool constant_weights) {
  NormProblem problem = describe_input(NormSteps::kNorm, input);
  describe_norm(problem, input, weight, kWeighting, eps);
  require_like(out, input);
  require_safe_memory(call, {{&out, {&input}}}, {&input, &weight});
  run_norm(call, problem, input, out, nullptr, nullptr, enable_pdl, constant_weights);
}

template <Weighting kWeighting>
void add_norm(const Context& call, MutableTensor input, MutableTensor residual, Tensor weight,
              double eps, Optional<bool> enable_pdl, bool constant_weights) {
  NormProblem problem = describe_input(NormSteps::kAddNorm, input);
  describe_norm(problem, input, weight, kWeighting, eps);
  require_like(residual, input);
  require_safe_memory(call, {{&input}, {&residual}}, {&weight});
  run_norm(call, problem, input, input, &residual, nullptr, enable_pdl, constant_weights);
}

constexpr auto& rmsnorm = norm<Weighting::kPlain>;
constexpr auto& gemma_rmsnorm = norm<Weighting::kGemma>;
constexpr auto& fused_add_rmsnorm = add_norm<Weighting::kPlain>;
constexpr auto& gemma_fused_add_rmsnorm = add_norm<Weighting::kGemma>;

void sgl_per_token_quant_fp8(const Context& call, MutableTensor output_q, MutableTensor output_s,
                             Tensor input, Optional<bool> enable_pdl) {
  NormProblem problem = describe_input(NormSteps::kQuantize, input);
  require_quantized(output_q, output_s, input);
  require_safe_memory(call, {{&output_q}, {&output_s}}, {&input});
  run_norm(call, problem, input, output_q, nullptr, &output_s, enable_pdl, false);
}

void fused_add_rmsnorm_quant_fp8(const Context& call, MutableTensor output_q,
                                 MutableTensor output_s, Tensor input, MutableTensor residual,
                                 Tensor weight, double eps, Optional<bool> enable_pdl,
                                 bool constant_weights) {
  NormProblem problem = describe_input(NormSteps::kAddNormQuantize, input);
  describe_norm(problem, input, weight, Weighting::kPlain, eps);
  require_like(residual, input);
  require_quantized(output_q, output_s, input);
  require_safe_memory(call, {{&output_q}, {&output_s}, {&residual}}, {&input, &weight});
  run_norm(call, problem, input, output_q, &residual, &output_s, enable_pdl, constant_weights);
}

void fused_add_rmsnorm_group_quant(const Context& call, MutableTensor output_q,
                                   MutableTensor output_s, Tensor input, MutableTensor residual,
                                   Tensor weight, double eps, int64_t group_size,
                                   Optional<bool> enable_pdl, bool constant_weights) {
  NormProblem problem = describe_input(NormSteps::kAddNormGroups, input);
  describe_norm(problem, input, weight, Weighting::kPlain, eps);
  require_like(residual, input);
  problem.groups = describe_coding(output_q, output_s, input, input.size(-1), group_size, false);
  require_safe_memory(call, {{&output_q}, {&output_s}, {&residual}}, {&input, &weight});
  if (input.numel() == 0) return;

  problem.shape = map_rows(input.ndim() - 1, input.size(-1),
                           {{&input, &problem.input},
                            {&residual, &problem.residual},
                            {&output_q, &problem.groups.codes},
                            {&output_s, &problem.groups.scales}});
  problem.out = problem.groups.codes;
  dispatch(call, problem, enable_pdl, constant_weights);
}

ARCHLOAD_OP(rmsnorm, "out, input, weight, eps=1e-6, enable_pdl=None, constant_weights=False")
ARCHLOAD_RETURNS(rmsnorm, "out = like(input) by default")
ARCHLOAD_EXAMPLE(rmsnorm, "out=f32[64,4096], input=f32[64,4096], weight=f32[4096]", 1e-5)

ARCHLOAD_OP(gemma_rmsnorm, "out, input, weight, eps=1e-6, enable_pdl=None, constant_weights=False")
ARCHLOAD_RETURNS(gemma_rmsnorm, "out = like(input) by default")
ARCHLOAD_EXAMPLE(gemma_rmsnorm, "out=bf16[64,8,128], input=bf16[64,8,128], weight=bf16[128]", 1e-2)

ARCHLOAD_OP(fused_add_rmsnorm,
            "input, residual, weight, eps=1e-6, enable_pdl=None, constant_weights=False")
ARCHLOAD_EXAMPLE(fused_add_rmsnorm, "input=f32[64,4096], residual=f32[64,4096], weight=f32[4096]",
                 1e-5)

ARCHLOAD_OP(gemma_fused_add_rmsnorm,
            "input, residual, weight, eps=1e-6, enable_pdl=None, constant_weights=False")
ARCHLOAD_EXAMPLE(gemma_fused_add_rmsnorm,
                 "input=f16[64,3420], residual=f16[64,3420], weight=f16[3420]", 2e-3)

ARCHLOAD_OP(sgl_per_token_quant_fp8, "output_q, output_s, input, enable_pdl=None")
ARCHLOAD_RETURNS(sgl_per_token_quant_fp8,
                 "output_q = e4m3[*input.shape] by default, "
                 "output_s = f32[*input.shape[:-1], 1] by default")
ARCHLOAD_EXAMPLE(sgl_per_token_quant_fp8,
                 "output_q=e4m3[64,4096], output_s=f32[64], input=bf16[64,4096]", 0)

// A value on the border between two codes may take either, and the largest step is 32 in 448.
ARCHLOAD_OP(fused_add_rmsnorm_quant_fp8,
            "output_q, output_s, input, residual, weight, eps=1e-6, enable_pdl=None, "
            "constant_weights=False")
ARCHLOAD_RETURNS(fused_add_rmsnorm_quant_fp8,
                 "output_q = e4m3[*input.shape] by default, "
                 "output_s = f32[*input.shape[:-1], 1] by default")
ARCHLOAD_EXAMPLE(fused_add_rmsnorm_quant_fp8,
                 "output_q=e4m3[64,4096], output_s=f32[64], input=bf16[64,4096], "
                 "residual=bf16[64,4096], weight=bf16[4096]",
                 0.072)

ARCHLOAD_OP(fused_add_rmsnorm_group_quant,
            "output_q, output_s, input, residual, weight, eps=1e-6, group_size=128, "
            "enable_pdl=None, constant_weights=False")
ARCHLOAD_RETURNS(
    fused_add_rmsnorm_group_quant,
    "output_q = e4m3[*input.shape] by default, "
    "output_s = f32[*input.shape[:-1], input.shape[-1] / max(group_size, 1)] by default")
ARCHLOAD_EXAMPLE(fused_add_rmsnorm_group_quant,
                 "output_q=e4m3[64,4096], output_s=f32[64,32], input=bf16[64,4096], "
                 "residual=bf16[64,4096], weight=bf16[4096]",
                 0.072)

}  // namespace
}  // namespace common_ops
