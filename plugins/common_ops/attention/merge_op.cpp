// Merging partial attention results.
#include "attention/problems.hpp"
#include "base/dispatch.hpp"

namespace common_ops {
namespace {

void merge_state_v2(const Context& call, MutableTensor v_merged, MutableTensor s_merged, Tensor v_a,
                    Tensor s_a, Tensor v_b, Tensor s_b, Optional<bool> enable_pdl) {
  MergeProblem problem;
  problem.dtype = float_dtype(v_a);
  v_a.require_ndim(3);
  require_dense_rows(v_a);
  require_like(v_b, v_a);
  require_like(v_merged, v_a);
  for (const Tensor* s : std::initializer_list<const Tensor*>{&s_a, &s_b, &s_merged}) {
    s->require_dtype(archload::kFloat32);
    s->require_ndim(2);
    require_leading_shape(*s, v_a, 2);
  }
  require_safe_memory(call, {{&v_merged, {&v_a, &v_b}}, {&s_merged}}, {&v_a, &s_a, &v_b, &s_b});

  problem.shape = map_rows(2, v_a.size(2),
                           {{&v_a, &problem.v_a},
                            {&v_b, &problem.v_b},
                            {&v_merged, &problem.v_merged},
                            {&s_a, &problem.s_a},
                            {&s_b, &problem.s_b},
                            {&s_merged, &problem.s_merged}});
  dispatch(call, problem, enable_pdl);
}

ARCHLOAD_OP(merge_state_v2, "v_merged, s_merged, v_a, s_a, v_b, s_b, enable_pdl=None")
ARCHLOAD_RETURNS(merge_state_v2,
                 "v_merged = like(v_a) by default, "
                 "s_merged = like(s_a) by default")
ARCHLOAD_EXAMPLE(merge_state_v2,
                 "v_merged=f32[64,32,128], s_merged=f32[64,32], v_a=f32[64,32,128], "
                 "s_a=f32[64,32]:-8..8, v_b=f32[64,32,128], s_b=f32[64,32]:-8..8",
                 1e-5)

}  // namespace
}  // namespace common_ops
