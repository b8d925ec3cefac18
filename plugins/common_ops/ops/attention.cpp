// The ops around attention: rotary embedding, and merging partial results.
#include "ops/dispatch.hpp"

namespace common_ops {
namespace {

// After the axes of `positions` come either [heads * head_size] or [heads, head_size].
Heads describe_heads(const Tensor& tensor, const Tensor& positions, int64_t head_size) {
  require_leading_shape(tensor, positions, positions.ndim());
  const int head_axes = tensor.ndim() - positions.ndim();
  const bool flat = head_axes == 1 && tensor.size(-1) % head_size == 0;
  ARCHLOAD_REQUIRE(flat || (head_axes == 2 && tensor.size(-1) == head_size),
                   "'%s' must have the axes of 'positions', %s, and then whole heads of "
                   "'head_size', %lld, not shape %s",
                   tensor.name(), positions.shape_text().text, lld(head_size),
                   tensor.shape_text().text);
  require_dense_rows(tensor);
  Heads heads;
  heads.count = flat ? tensor.size(-1) / head_size : tensor.size(-2);
  if (heads.count > 1) heads.stride = flat ? head_size : tensor.stride(-2);
  return heads;
}

void rotary_embedding(const Context& call, Tensor positions, MutableTensor query,
                      Optional<MutableTensor> key, int64_t head_size, Tensor cache, bool is_neox,
                      Optional<bool> enable_pdl) {
  RotaryProblem problem;
  problem.neox = is_neox;
  problem.dtype = float_dtype(query);
  positions.require_dtype(archload::kInt64);
  ARCHLOAD_REQUIRE(positions.ndim() == 1 || positions.ndim() == 2,
                   "'positions' must have 1 or 2 axes, not shape %s", positions.shape_text().text);
  ARCHLOAD_REQUIRE(head_size > 0, "'head_size' must be 1 or more, not %lld", lld(head_size));
  problem.query = describe_heads(query, positions, head_size);
  if (key) {
    key->require_dtype(query.dtype());
    problem.key = describe_heads(*key, positions, head_size);
  }
  cache.require_dtype(query.dtype());
  cache.require_ndim(2);
  ARCHLOAD_REQUIRE(cache.size(1) % 2 == 0 && cache.size(1) <= head_size,
                   "'%s' must have an even width of at most 'head_size', %lld, not shape %s",
                   cache.name(), lld(head_size), cache.shape_text().text);
  require_dense_rows(cache);
  require_safe_memory(call, {{&query}, {if_present(key)}}, {&positions, &cache});
  if (cache.numel() == 0 || problem.query.count + problem.key.count == 0) return;

  problem.max_position = map_rows(1, cache.size(1), {{&cache, &problem.cache}}).count;
  problem.shape = map_rows(positions.ndim(), cache.size(1) / 2,
                           {{&positions, &problem.positions},
                            {&query, &problem.query.tokens},
                            {if_present(key), &problem.key.tokens}});
  dispatch(call, problem, enable_pdl);
}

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

ARCHLOAD_OP(rotary_embedding,
            "positions, query, key, head_size, cos_sin_cache, is_neox=True, enable_pdl=None")
ARCHLOAD_EXAMPLE(rotary_embedding,
                 "positions=i64[64]:0..511, query=bf16[64,4096], key=bf16[64,1024], "
                 "head_size=128, cos_sin_cache=bf16[512,128]",
                 0)

ARCHLOAD_OP(merge_state_v2, "v_merged, s_merged, v_a, s_a, v_b, s_b, enable_pdl=None")
ARCHLOAD_EXAMPLE(merge_state_v2,
                 "v_merged=f32[64,32,128], s_merged=f32[64,32], v_a=f32[64,32,128], "
                 "s_a=f32[64,32]:-8..8, v_b=f32[64,32,128], s_b=f32[64,32]:-8..8",
                 1e-5)

}  // namespace
}  // namespace common_ops
