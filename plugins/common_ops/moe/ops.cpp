// Mixtures of experts: routing tokens, sorting them by expert, and summing the results.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/dispatch.hpp"
#include "moe/problems.hpp"

namespace common_ops {
namespace {

RouterProblem describe_router(const Tensor& weights, const Tensor& ids, const Tensor& logits,
                              const Tensor* bias, bool renormalize, double softcap) {
  RouterProblem problem;
  problem.dtype = float_dtype(logits);
  require_matrix(logits);
  weights.require_dtype(archload::kFloat32);
  require_matrix(weights);
  require_leading_shape(weights, logits, 1);
  ids.require_dtype(archload::kInt32);
  problem.k = static_cast<int>(weights.size(1));
  problem.renormalize = renormalize;
  problem.softcap = static_cast<float>(softcap);
  ARCHLOAD_REQUIRE(std::isfinite(problem.softcap), "'moe_softcapping' must be finite, not %g",
                   softcap);
  if (bias != nullptr) {
    problem.bias = {bias->data(), float_dtype(*bias)};
    require_vector(*bias, logits.size(1));
  }
  return problem;
}

void route(const Context& call, RouterProblem& problem, const Tensor& weights, const Tensor& ids,
           const Tensor& logits, const Tensor* bias, Optional<bool> enable_pdl,
           bool constant_weights) {
  ARCHLOAD_REQUIRE(problem.k <= logits.size(1), "'%s' asks for %d experts, but '%s' has %lld",
                   weights.name(), problem.k, logits.name(), lld(logits.size(1)));
  ids.require_shape_of(weights);
  require_dense_rows(ids);
  require_safe_memory(call, {{&weights}, {&ids}}, {&logits, bias});
  if (weights.numel() == 0) return;

  problem.shape =
      map_rows(1, logits.size(1),
               {{&logits, &problem.logits}, {&weights, &problem.weights}, {&ids, &problem.ids}});
  dispatch(call, problem, enable_pdl, constant_weights);
}

void topk_softmax(const Context& call, MutableTensor weights, MutableTensor ids, Tensor logits,
                  bool renormalize, double softcap, Optional<Tensor> bias,
                  Optional<bool> enable_pdl, bool constant_weights) {
  if (bias) bias->require_dtype(archload::kFloat32);
  RouterProblem problem =
      describe_router(weights, ids, logits, if_present(bias), renormalize, softcap);
  problem.nan_first = true;
  route(call, problem, weights, ids, logits, if_present(bias), enable_pdl, constant_weights);
}

void topk_sigmoid(const Context& call, MutableTensor weights, MutableTensor ids, Tensor logits,
                  bool renormalize, Optional<Tensor> bias, Optional<bool> enable_pdl,
                  bool constant_weights) {
  RouterProblem problem = describe_router(weights, ids, logits, if_present(bias), renormalize, 0);
  problem.sigmoid = true;
  route(call, problem, weights, ids, logits, if_present(bias), enable_pdl, constant_weights);
}

void moe_fused_gate(const Context& call, MutableTensor weights, MutableTensor ids, Tensor scores,
                    Optional<Tensor> bias, int64_t topk, const char* scoring, int64_t shared,
                    bool renormalize, double factor, bool applies_factor, double softcap,
                    int64_t groups, int64_t kept_groups, Optional<bool> enable_pdl,
                    bool constant_weights) {
  RouterProblem problem =
      describe_router(weights, ids, scores, if_present(bias), renormalize, softcap);
  const int64_t experts = scores.size(1);
  problem.sigmoid = std::strcmp(scoring, "sigmoid") == 0;
  ARCHLOAD_REQUIRE(problem.sigmoid || std::strcmp(scoring, "softmax") == 0,
                   "'scoring_func' must be 'sigmoid' or 'softmax', not '%s'", scoring);
  if (problem.sigmoid) problem.softcap = 0;
  ARCHLOAD_REQUIRE(topk > 0 && topk == weights.size(1),
                   "'topk' must be 1 or more, and the width of '%s', %lld, not %lld",
                   weights.name(), lld(weights.size(1)), lld(topk));
  ARCHLOAD_REQUIRE(shared >= 0 && shared < topk,
                   "'num_fused_shared_experts' must be from 0 to 'topk' - 1, %lld, not %lld",
                   lld(topk - 1), lld(shared));
  ARCHLOAD_REQUIRE(groups > 0 && groups <= kMostExpertGroups && experts % groups == 0,
                   "'num_expert_group' must be at most %d and divide the %lld experts, not %lld",
                   kMostExpertGroups, lld(experts), lld(groups));
  ARCHLOAD_REQUIRE(kept_groups > 0 && kept_groups <= groups,
                   "'topk_group' must be from 1 to 'num_expert_group', %lld, not %lld", lld(groups),
                   lld(kept_groups));
  const int64_t eligible = experts / groups * kept_groups;
  ARCHLOAD_REQUIRE(topk - shared <= eligible,
                   "'topk' asks for %lld experts of '%s', but the groups that stay have %lld",
                   lld(topk - shared), scores.name(), lld(eligible));
  ARCHLOAD_REQUIRE(std::isfinite(factor) && (factor != 0 || applies_factor || shared == 0),
                   "'routed_scaling_factor' must be finite, and not 0 if it divides, not %g",
                   factor);
  problem.k = static_cast<int>(topk - shared);
  problem.shared_experts = static_cast<int>(shared);
  if (kept_groups < groups) {
    problem.groups = static_cast<int>(groups);
    problem.kept_groups = static_cast<int>(kept_groups);
  }
  if (applies_factor) problem.factor = static_cast<float>(factor);
  if (!applies_factor && shared > 0) problem.shared_weight = static_cast<float>(1 / factor);
  route(call, problem, weights, ids, scores, if_present(bias), enable_pdl, constant_weights);
}

int32_t* integers(const MutableTensor& tensor, int64_t least) {
  tensor.require_ndim(1);
  ARCHLOAD_REQUIRE(tensor.size(0) >= least, "'%s' must have room for %lld entries, not %lld",
                   tensor.name(), lld(least), lld(tensor.size(0)));
  require_dense_rows(tensor);
  return tensor.data<int32_t>();
}

void moe_align_block_size(const Context& call, Tensor ids, int64_t buckets, int64_t block_size,
                          MutableTensor sorted, MutableTensor block_experts, MutableTensor total,
                          MutableTensor scratch, bool pad, Optional<bool> enable_pdl,
                          bool ignores_invalid) {
  constexpr int64_t kMostSlots = int64_t{1} << 30;
  AlignProblem problem;
  problem.ids_dtype = integer_dtype(ids);
  ARCHLOAD_REQUIRE(ids.ndim() == 1 || ids.ndim() == 2, "'%s' must have 1 or 2 axes, not shape %s",
                   ids.name(), ids.shape_text().text);
  require_dense_rows(ids);
  ARCHLOAD_REQUIRE(buckets > 0 && buckets <= kMostBuckets,
                   "'num_experts' must be from 1 to %d, not %lld", kMostBuckets, lld(buckets));
  ARCHLOAD_REQUIRE(block_size > 0 && block_size <= kMostSlots,
                   "'block_size' must be from 1 to 2^30, not %lld", lld(block_size));
  // The ids are not known here, so there must be room for any.
  const int64_t count = ids.numel();
  const int64_t blocks = (count + std::min(count, buckets) * (block_size - 1)) / block_size;
  problem.sorted = integers(sorted, blocks * block_size);
  ARCHLOAD_REQUIRE(sorted.size(0) <= kMostSlots, "'%s' must have at most 2^30 entries, not %lld",
                   sorted.name(), lld(sorted.size(0)));
  problem.block_experts = integers(block_experts, blocks);
  problem.total = integers(total, 1);
  integers(scratch, 0);
  require_safe_memory(call, {{&sorted}, {&block_experts}, {&total}, {&scratch}}, {&ids});
  require_below(call, ids, buckets - 1, "'num_experts' - 1");

  problem.ids = {ids.raw().data, ids.stride(0)};
  problem.id_count = static_cast<int>(count);
  problem.row_width = count > 0 ? static_cast<int>(ids.size(-1)) : 0;
  problem.buckets = static_cast<int>(buckets);
  problem.block_size = static_cast<int>(block_size);
  problem.slots = static_cast<int>(pad ? sorted.size(0) : blocks * block_size);
  problem.pad = pad;
  problem.least_id = ignores_invalid ? 0 : -1;
  dispatch(call, problem, enable_pdl);
}

void moe_sum_reduce(const Context& call, MutableTensor out, Tensor input, double factor,
                    Optional<bool> enable_pdl) {
  SumProblem problem;
  problem.dtype = float_dtype(input);
  input.require_ndim(3);
  require_dense_rows(input);
  out.require_dtype(input.dtype());
  ARCHLOAD_REQUIRE(out.ndim() == 2 && out.size(0) == input.size(0) && out.size(1) == input.size(2),
                   "'%s' must have shape [%lld, %lld], as '%s' is %s, not %s", out.name(),
                   lld(input.size(0)), lld(input.size(2)), input.name(), input.shape_text().text,
                   out.shape_text().text);
  require_dense_rows(out);
  require_safe_memory(call, {{&out}}, {&input});
  if (out.numel() == 0) return;

  problem.terms = input.size(1);
  if (problem.terms > 1) problem.term_stride = input.stride(1);
  problem.factor = static_cast<float>(factor);
  problem.shape = map_rows(1, out.size(1), {{&out, &problem.out}, {&input, &problem.input}});
  dispatch(call, problem, enable_pdl);
}

void moe_sum(const Context& call, MutableTensor out, Tensor input, Optional<bool> enable_pdl) {
  moe_sum_reduce(call, out, input, 1, enable_pdl);
}

ARCHLOAD_OP(topk_softmax,
            "topk_weights, topk_ids, gating_output, renormalize=False, moe_softcapping=0.0, "
            "correction_bias=None, enable_pdl=None, constant_weights=False")
ARCHLOAD_EXAMPLE(topk_softmax,
                 "topk_weights=f32[64,8], topk_ids=i32[64,8], gating_output=bf16[64,128]:-4..4",
                 1e-5)

ARCHLOAD_OP(topk_sigmoid,
            "topk_weights, topk_ids, gating_output, renormalize=False, correction_bias=None, "
            "enable_pdl=None, constant_weights=False")
ARCHLOAD_EXAMPLE(topk_sigmoid,
                 "topk_weights=f32[64,8], topk_ids=i32[64,8], gating_output=bf16[64,128]:-4..4",
                 1e-5)

ARCHLOAD_OP(moe_fused_gate,
            "topk_weights, topk_ids, scores, bias, topk, scoring_func='sigmoid', "
            "num_fused_shared_experts=0, renormalize=True, routed_scaling_factor=1.0, "
            "apply_routed_scaling_factor_on_output=False, moe_softcapping=0.0, "
            "num_expert_group=1, topk_group=1, enable_pdl=None, constant_weights=False")
ARCHLOAD_RETURNS(moe_fused_gate,
                 "topk_weights = f32[scores.shape[0], max(topk, 0)] by default, "
                 "topk_ids = i32[scores.shape[0], max(topk, 0)] by default")
ARCHLOAD_EXAMPLE(moe_fused_gate,
                 "topk_weights=f32[64,9], topk_ids=i32[64,9], scores=f32[64,256]:-4..4, "
                 "bias=f32[256], topk=9, num_fused_shared_experts=1, routed_scaling_factor=2.5, "
                 "num_expert_group=8, topk_group=4",
                 1e-5)

ARCHLOAD_OP(moe_align_block_size,
            "topk_ids, num_experts, block_size, sorted_token_ids, experts_ids, "
            "num_tokens_post_pad, cumsum_buffer, pad_sorted_token_ids=False, enable_pdl=None, "
            "ignore_invalid_expert=False")
ARCHLOAD_EXAMPLE(moe_align_block_size,
                 "topk_ids=i32[64,8]:-1..127, num_experts=129, block_size=16, "
                 "sorted_token_ids=i32[2447], experts_ids=i32[153], num_tokens_post_pad=i32[1], "
                 "cumsum_buffer=i32[130], pad_sorted_token_ids=True",
                 0)

ARCHLOAD_OP(moe_sum_reduce, "output_tensor, input_tensor, routed_scaling_factor, enable_pdl=None")
ARCHLOAD_RETURNS(
    moe_sum_reduce,
    "output_tensor = input_tensor.dtype[input_tensor.shape[0], input_tensor.shape[-1]] by default")
ARCHLOAD_EXAMPLE(
    moe_sum_reduce,
    "output_tensor=f32[64,2048], input_tensor=f32[64,8,2048], routed_scaling_factor=2.5", 1e-6)

ARCHLOAD_OP(moe_sum, "output_tensor, input_tensor, enable_pdl=None")
ARCHLOAD_RETURNS(
    moe_sum,
    "output_tensor = input_tensor.dtype[input_tensor.shape[0], input_tensor.shape[-1]] by default")
ARCHLOAD_EXAMPLE(moe_sum, "output_tensor=bf16[64,2048], input_tensor=bf16[64,6,2048]", 0)

}  // namespace
}  // namespace common_ops
