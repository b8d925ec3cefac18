// The ops that pick a row's largest entries: expert routing, and top-k and top-p renormalisation.
#include <cmath>

#include "ops/dispatch.hpp"

namespace common_ops {
namespace {

// Their kernels number a row's entries with 32 bits.
void require_matrix(const Tensor& tensor) {
  tensor.require_ndim(2);
  ARCHLOAD_REQUIRE(tensor.size(1) <= INT32_MAX, "'%s' must have fewer than 2^31 columns, not %lld",
                   tensor.name(), lld(tensor.size(1)));
  require_dense_rows(tensor);
}

void topk_softmax(const Context& call, MutableTensor weights, MutableTensor ids, Tensor logits,
                  bool renormalize, double softcap, Optional<Tensor> bias,
                  Optional<bool> enable_pdl) {
  RouterProblem problem;
  problem.dtype = float_dtype(logits);
  require_matrix(logits);
  const int64_t experts = logits.size(1);
  weights.require_dtype(archload::kFloat32);
  require_matrix(weights);
  require_leading_shape(weights, logits, 1);
  ARCHLOAD_REQUIRE(weights.size(1) <= experts, "'%s' asks for %lld experts, but '%s' has %lld",
                   weights.name(), lld(weights.size(1)), logits.name(), lld(experts));
  ids.require_dtype(archload::kInt32);
  ids.require_shape_of(weights);
  require_dense_rows(ids);
  problem.softcap = static_cast<float>(softcap);
  ARCHLOAD_REQUIRE(std::isfinite(problem.softcap), "'moe_softcapping' must be finite, not %g",
                   softcap);
  if (bias) {
    problem.bias = bias->data<float>();
    require_vector(*bias, experts);
  }
  require_safe_memory(call, {{&weights}, {&ids}}, {&logits, if_present(bias)});
  if (weights.numel() == 0) return;

  problem.k = static_cast<int>(weights.size(1));
  problem.renormalize = renormalize;
  problem.shape = map_rows(
      1, experts, {{&logits, &problem.logits}, {&weights, &problem.weights}, {&ids, &problem.ids}});
  dispatch(call, problem, enable_pdl);
}

void renorm(const Context& call, RenormProblem& problem, const Tensor& out, const Tensor& probs,
            const Tensor* limits, Optional<bool> enable_pdl) {
  problem.dtype = float_dtype(probs);
  require_matrix(probs);
  out.require_dtype(archload::kFloat32);
  out.require_shape_of(probs);
  require_dense_rows(out);
  if (limits != nullptr) {
    limits->require_ndim(1);
    require_leading_shape(*limits, probs, 1);
  }
  require_safe_memory(call, {{&out, {&probs}}}, {&probs, limits});
  if (probs.numel() == 0) return;

  problem.shape =
      map_rows(1, probs.size(1),
               {{&probs, &problem.probs}, {&out, &problem.out}, {limits, &problem.limits}});
  dispatch(call, problem, enable_pdl);
}

void top_k_renorm_probs(const Context& call, MutableTensor out, Tensor probs,
                        Optional<Tensor> per_row, int64_t top_k, Optional<bool> enable_pdl) {
  RenormProblem problem;
  if (per_row) {
    const bool wide = per_row->dtype() == archload::kInt64;
    ARCHLOAD_REQUIRE(wide || per_row->dtype() == archload::kInt32,
                     "'%s' must be int32 or int64, not %s", per_row->name(),
                     archload::dtype_name(per_row->dtype()));
    problem.limits_dtype = wide ? Dtype::kInt64 : Dtype::kInt32;
  } else {
    ARCHLOAD_REQUIRE(top_k > 0, "'top_k' must be 1 or more, not %lld", lld(top_k));
    problem.limit = static_cast<double>(top_k);
  }
  renorm(call, problem, out, probs, if_present(per_row), enable_pdl);
}

void top_p_renorm_probs(const Context& call, MutableTensor out, Tensor probs,
                        Optional<Tensor> per_row, double top_p, Optional<bool> enable_pdl) {
  RenormProblem problem;
  problem.by_mass = true;
  if (per_row) {
    problem.limits_dtype = float_dtype(*per_row);
  } else {
    ARCHLOAD_REQUIRE(top_p > 0, "'top_p' must be more than 0, not %g", top_p);
    // In fp32, as a tensor would hold it: an entry of 0.9 alone reaches a limit of 0.9.
    problem.limit = static_cast<float>(top_p);
  }
  renorm(call, problem, out, probs, if_present(per_row), enable_pdl);
}

ARCHLOAD_OP(topk_softmax,
            "topk_weights, topk_ids, gating_output, renormalize=False, moe_softcapping=0.0, "
            "correction_bias=None, enable_pdl=None")
ARCHLOAD_EXAMPLE(topk_softmax,
                 "topk_weights=f32[64,8], topk_ids=i32[64,8], gating_output=bf16[64,128]:-4..4",
                 1e-5)

ARCHLOAD_OP(top_k_renorm_probs, "out, probs, top_k_per_row=None, top_k=0, enable_pdl=None")
ARCHLOAD_EXAMPLE(top_k_renorm_probs, "out=f32[4,32000], probs=f32[4,32000]:0..0.0000625, top_k=50",
                 1e-5)

ARCHLOAD_OP(top_p_renorm_probs, "out, probs, top_p_per_row=None, top_p=0.0, enable_pdl=None")
ARCHLOAD_EXAMPLE(top_p_renorm_probs, "out=f32[4,32000], probs=f32[4,32000]:0..0.0000625, top_p=0.9",
                 1e-5)

}  // namespace
}  // namespace common_ops
