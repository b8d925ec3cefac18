// From logits or probabilities to the tokens that stay, and to the one that is drawn.
#include <algorithm>

#include "base/dispatch.hpp"
#include "sampling/problems.hpp"

namespace common_ops {
namespace {

// The scalar is rounded to fp32, as a tensor would hold it: 0.9 alone reaches a limit of 0.9.
PerRow reals(const Optional<Tensor>& per_row, double scalar, const Tensor& model) {
  if (per_row) return describe_per_row(*per_row, float_dtype(*per_row), model);
  PerRow numbers;
  numbers.real = static_cast<float>(scalar);
  return numbers;
}

PerRow integers(const Optional<Tensor>& per_row, int64_t scalar, const Tensor& model) {
  if (per_row) return describe_per_row(*per_row, integer_dtype(*per_row), model);
  PerRow numbers;
  numbers.integer = scalar;
  return numbers;
}

void renorm(const Context& call, RenormProblem& problem, const Tensor& out, const Tensor& probs,
            const Tensor* limits, Optional<bool> enable_pdl) {
  problem.dtype = float_dtype(probs);
  out.require_dtype(archload::kFloat32);
  out.require_shape_of(probs);
  require_dense_rows(out);
  require_safe_memory(call, {{&out, {&probs}}}, {&probs, limits});
  if (probs.numel() == 0) return;

  problem.shape = map_rows(1, probs.size(1), {{&probs, &problem.probs}, {&out, &problem.out}});
  dispatch(call, problem, enable_pdl);
}

void top_k_renorm_probs(const Context& call, MutableTensor out, Tensor probs,
                        Optional<Tensor> per_row, int64_t top_k, Optional<bool> enable_pdl) {
  require_matrix(probs);
  ARCHLOAD_REQUIRE(per_row || top_k > 0, "'top_k' must be 1 or more, not %lld", lld(top_k));
  RenormProblem problem;
  problem.limit = integers(per_row, top_k, probs);
  renorm(call, problem, out, probs, if_present(per_row), enable_pdl);
}

void top_p_renorm_probs(const Context& call, MutableTensor out, Tensor probs,
                        Optional<Tensor> per_row, double top_p, Optional<bool> enable_pdl) {
  require_matrix(probs);
  ARCHLOAD_REQUIRE(per_row || top_p > 0, "'top_p' must be more than 0, not %g", top_p);
  RenormProblem problem;
  problem.by_mass = true;
  problem.limit = reals(per_row, top_p, probs);
  renorm(call, problem, out, probs, if_present(per_row), enable_pdl);
}

// A wider mask is likely to hold a 0 or 1 for each token.
void require_bitmask(const Tensor& bitmask, const Tensor& logits, bool may_be_narrower) {
  bitmask.require_dtype(archload::kInt32);
  require_dense_rows(bitmask);
  const int64_t words = (logits.size(-1) + 31) / 32;
  ARCHLOAD_REQUIRE(
      bitmask.size(-1) == words ||
          (may_be_narrower && bitmask.size(-1) > 0 && bitmask.size(-1) < words),
      "'%s' must have %lld words in a row, one bit for each of the %lld tokens of '%s', not %lld",
      bitmask.name(), lld(words), lld(logits.size(-1)), logits.name(), lld(bitmask.size(-1)));
}

// A vector is one row.
int64_t find_rows(const Tensor& tensor, Rows& rows) {
  if (tensor.ndim() != 1) require_matrix(tensor);
  require_dense_rows(tensor);
  return map_rows(tensor.ndim() - 1, 0, {{&tensor, &rows}}).count;
}

void sample(const Context& call, MutableTensor out, Tensor logits, Optional<Tensor> seeds,
            Optional<Tensor> positions, double temperature, int64_t top_k, double top_p,
            double min_p, Optional<Tensor> temperatures, Optional<Tensor> top_ks,
            Optional<Tensor> top_ps, Optional<Tensor> min_ps, Optional<Tensor> bitmask,
            Optional<bool> enable_pdl, bool top_k_first) {
  SampleProblem problem;
  problem.top_k_first = top_k_first;
  problem.dtype = float_dtype(logits);
  require_matrix(logits);
  out.require_dtype(archload::kInt32);
  out.require_ndim(1);
  require_leading_shape(out, logits, 1);
  ARCHLOAD_REQUIRE(temperature >= 0, "'temperature' must be 0 or more, not %g", temperature);
  ARCHLOAD_REQUIRE(top_p > 0, "'top_p' must be more than 0, not %g", top_p);
  ARCHLOAD_REQUIRE(min_p >= 0 && min_p <= 1, "'min_p' must be from 0 to 1, not %g", min_p);
  ARCHLOAD_REQUIRE(seeds || (!temperatures && temperature == 0),
                   "'seeds' are needed unless 'temperature' is 0");
  problem.temperature = reals(temperatures, temperature, logits);
  problem.top_k = integers(top_ks, top_k, logits);
  problem.top_p = reals(top_ps, top_p, logits);
  problem.min_p = reals(min_ps, min_p, logits);
  problem.seeds = seeds && seeds->dtype() == archload::kUInt64
                      ? describe_per_row(*seeds, Dtype::kInt64, logits)
                      : integers(seeds, 0, logits);
  problem.positions = integers(positions, 0, logits);
  if (bitmask) {
    require_matrix(*bitmask);
    require_bitmask(*bitmask, logits, false);
    require_leading_shape(*bitmask, logits, 1);
  }
  require_safe_memory(
      call, {{&out}},
      {&logits, if_present(seeds), if_present(positions), if_present(temperatures),
       if_present(top_ks), if_present(top_ps), if_present(min_ps), if_present(bitmask)});

  problem.shape = map_rows(
      1, logits.size(1),
      {{&logits, &problem.logits}, {&out, &problem.out}, {if_present(bitmask), &problem.bitmask}});
  dispatch(call, problem, enable_pdl);
}

void apply_token_bitmask_inplace(const Context& call, MutableTensor logits, Tensor bitmask,
                                 Optional<Tensor> indices, Optional<bool> enable_pdl) {
  MaskProblem problem;
  problem.dtype = float_dtype(logits);
  const int64_t rows = find_rows(logits, problem.logits);
  const int64_t mask_rows = find_rows(bitmask, problem.bitmask);
  require_bitmask(bitmask, logits, true);
  problem.rows = std::min(rows, mask_rows);
  if (indices) {
    indices->require_ndim(1);
    problem.indices = integers(indices, 0, *indices);
  } else {
    ARCHLOAD_REQUIRE(mask_rows == rows, "'bitmask' must have the %lld rows of 'logits', not %lld",
                     lld(rows), lld(mask_rows));
  }
  require_safe_memory(call, {{&logits}}, {&bitmask, if_present(indices)});
  if (indices) require_below(call, *indices, problem.rows, "the rows of 'logits' and 'bitmask'");
  if (logits.size(-1) == 0) return;

  // Logits that are padded beyond the mask stay as they are.
  problem.shape = {indices ? indices->size(0) : rows, 1,
                   std::min(logits.size(-1), 32 * bitmask.size(-1))};
  dispatch(call, problem, enable_pdl);
}

ARCHLOAD_OP(top_k_renorm_probs, "out, probs, top_k_per_row=None, top_k=0, enable_pdl=None")
ARCHLOAD_RETURNS(top_k_renorm_probs, "out = f32[*probs.shape] by default")
ARCHLOAD_EXAMPLE(top_k_renorm_probs, "out=f32[4,32000], probs=f32[4,32000]:0..0.0000625, top_k=50",
                 1e-5)

ARCHLOAD_OP(top_p_renorm_probs, "out, probs, top_p_per_row=None, top_p=0.0, enable_pdl=None")
ARCHLOAD_RETURNS(top_p_renorm_probs, "out = f32[*probs.shape] by default")
ARCHLOAD_EXAMPLE(top_p_renorm_probs, "out=f32[4,32000], probs=f32[4,32000]:0..0.0000625, top_p=0.9",
                 1e-5)

ARCHLOAD_OP(sample,
            "out, logits, seeds=None, positions=None, temperature=1.0, top_k=0, top_p=1.0, "
            "min_p=0.0, temperature_per_row=None, top_k_per_row=None, top_p_per_row=None, "
            "min_p_per_row=None, bitmask=None, enable_pdl=None, top_k_first=False")
ARCHLOAD_RETURNS(sample, "out = i32[logits.shape[0]] by default")
ARCHLOAD_EXAMPLE(sample,
                 "out=i32[8], logits=f32[8,32000]:-12..12, seeds=i64[8]:0..1000000, "
                 "temperature=0.7, top_k=50, top_p=0.9",
                 0)
ARCHLOAD_EXAMPLE(sample, "out=i32[8], logits=bf16[8,32000]:-12..12, temperature=0.0", 0)

ARCHLOAD_OP(apply_token_bitmask_inplace, "logits, bitmask, indices=None, enable_pdl=None")
ARCHLOAD_EXAMPLE(apply_token_bitmask_inplace,
                 "logits=f32[8,32000], bitmask=i32[8,1000]:-2000000000..2000000000", 0)

}  // namespace
}  // namespace common_ops
