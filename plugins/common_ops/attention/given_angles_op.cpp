// The rotation as transformers' models call it.
#include "attention/problems.hpp"
#include "base/dispatch.hpp"

namespace common_ops {
namespace {

int64_t step_of(const Tensor& tensor, int axis) {
  return tensor.size(axis) > 1 ? tensor.stride(axis) : 0;
}

// [batch, heads, tokens, width]
Heads describe_heads(const Tensor& tensor) {
  return {{tensor.raw().data, step_of(tensor, 0), step_of(tensor, 2)},
          step_of(tensor, 1),
          tensor.size(1),
          tensor.size(3)};
}

Rows describe_angles(const Tensor& angles, const Tensor& q) {
  angles.require_dtype(q.dtype());
  ARCHLOAD_REQUIRE(angles.ndim() == 3 && (angles.size(0) == 1 || angles.size(0) == q.size(0)) &&
                       angles.size(1) == q.size(2) && angles.size(2) == q.size(3),
                   "'%s' must have shape [%lld or 1, %lld, %lld], as 'q' is %s, not %s",
                   angles.name(), lld(q.size(0)), lld(q.size(2)), lld(q.size(3)),
                   q.shape_text().text, angles.shape_text().text);
  require_dense_rows(angles);
  return {angles.raw().data, step_of(angles, 0), step_of(angles, 1)};
}

void apply_rotary_pos_emb(const Context& call, MutableTensor q_out, MutableTensor k_out, Tensor q,
                          Tensor k, Tensor cos, Tensor sin, Optional<bool> enable_pdl) {
  GivenAnglesProblem problem;
  problem.dtype = float_dtype(q);
  ARCHLOAD_REQUIRE(q.ndim() == 4 && q.size(3) % 2 == 0,
                   "'q' must have 4 axes and an even last one, not shape %s", q.shape_text().text);
  require_dense_rows(q);
  k.require_dtype(q.dtype());
  ARCHLOAD_REQUIRE(
      k.ndim() == 4 && k.size(0) == q.size(0) && k.size(2) == q.size(2) && k.size(3) == q.size(3),
      "'k' must have the shape of 'q', %s, but for its heads, not %s", q.shape_text().text,
      k.shape_text().text);
  require_dense_rows(k);
  require_like(q_out, q);
  require_like(k_out, k);
  problem.cos = describe_angles(cos, q);
  problem.sin = describe_angles(sin, q);
  require_safe_memory(call, {{&q_out}, {&k_out}}, {&q, &k, &cos, &sin});
  if (q.numel() + k.numel() == 0) return;

  problem.shape = {q.size(0) * q.size(2), q.size(2), q.size(3)};
  problem.inputs[0] = describe_heads(q);
  problem.inputs[1] = describe_heads(k);
  problem.outputs[0] = describe_heads(q_out);
  problem.outputs[1] = describe_heads(k_out);
  dispatch(call, problem, enable_pdl);
}

ARCHLOAD_OP(apply_rotary_pos_emb, "q_out, k_out, q, k, cos, sin, enable_pdl=None")
ARCHLOAD_RETURNS(apply_rotary_pos_emb, "q_out = like(q) by default, k_out = like(k) by default")
ARCHLOAD_EXAMPLE(apply_rotary_pos_emb,
                 "q_out=bf16[2,8,16,64], k_out=bf16[2,2,16,64], q=bf16[2,8,16,64], "
                 "k=bf16[2,2,16,64], cos=bf16[1,16,64], sin=bf16[1,16,64]",
                 0)

}  // namespace
}  // namespace common_ops
