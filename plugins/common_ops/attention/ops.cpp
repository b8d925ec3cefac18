// What queries, keys and values go through before attention: norm, rotation and the cache.
#include "attention/problems.hpp"
#include "base/dispatch.hpp"

namespace common_ops {
namespace {

// After the axes of `positions` come either [heads * head_size] or [heads, head_size].
Heads describe_rotated_heads(const Tensor& tensor, const Tensor& positions, int64_t head_size) {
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
  heads.width = head_size;
  heads.count = flat ? tensor.size(-1) / head_size : tensor.size(-2);
  if (heads.count > 1) heads.stride = flat ? head_size : tensor.stride(-2);
  return heads;
}

// [tokens, heads, width], or [tokens, width] as one head.
Heads describe_heads(const Tensor& tensor) {
  ARCHLOAD_REQUIRE(tensor.ndim() == 2 || tensor.ndim() == 3,
                   "'%s' must have 2 or 3 axes, not shape %s", tensor.name(),
                   tensor.shape_text().text);
  require_dense_rows(tensor);
  Heads heads;
  heads.tokens = {tensor.raw().data, tensor.size(0) > 1 ? tensor.stride(0) : 0};
  heads.count = tensor.ndim() == 3 ? tensor.size(1) : 1;
  heads.width = tensor.size(-1);
  if (heads.count > 1) heads.stride = tensor.stride(1);
  return heads;
}

HeadsProblem describe_query_and_key(const Tensor& q, const Tensor& k) {
  HeadsProblem problem;
  problem.dtype = float_dtype(q);
  q.require_ndim(3);
  k.require_dtype(q.dtype());
  k.require_ndim(3);
  require_leading_shape(k, q, 1);
  ARCHLOAD_REQUIRE(k.size(2) == q.size(2), "'%s' must have the head size of '%s', %lld, not %lld",
                   k.name(), q.name(), lld(q.size(2)), lld(k.size(2)));
  problem.query = describe_heads(q);
  problem.key = describe_heads(k);
  problem.shape = {q.size(0), 1, q.size(2)};
  return problem;
}

void describe_norms(HeadsProblem& problem, const Tensor& q, const Tensor& q_weight,
                    const Tensor& k_weight, double eps) {
  problem.query_weight = describe_weight(q_weight, q, problem.shape.width);
  k_weight.require_dtype(q_weight.dtype());
  problem.key_weight = describe_weight(k_weight, q, problem.shape.width);
  problem.eps = checked_eps(eps);
}

// The caller maps the rows of `positions`.
Rotation describe_rotation(const Tensor& table, const Tensor& positions, int64_t head_size,
                           bool neox) {
  table.require_ndim(2);
  ARCHLOAD_REQUIRE(table.size(1) % 2 == 0 && table.size(1) <= head_size,
                   "'%s' must have an even width of at most the head size, %lld, not shape %s",
                   table.name(), lld(head_size), table.shape_text().text);
  require_dense_rows(table);
  ARCHLOAD_REQUIRE(table.size(0) > 0 || positions.numel() == 0, "'%s' has no rows", table.name());
  Rotation rotation;
  rotation.table_rows = map_rows(1, table.size(1), {{&table, &rotation.table}}).count;
  rotation.pairs = table.numel() > 0 ? table.size(1) / 2 : 0;
  rotation.positions_dtype = integer_dtype(positions);
  rotation.neox = neox;
  return rotation;
}

Rotation describe_fp32_rotation(const Tensor& table, const Tensor& positions, const Tensor& q,
                                bool neox) {
  table.require_dtype(archload::kFloat32);
  positions.require_ndim(1);
  require_leading_shape(positions, q, 1);
  Rotation rotation = describe_rotation(table, positions, q.size(2), neox);
  map_rows(1, 1, {{&positions, &rotation.positions}});
  return rotation;
}

void require_dtype_of(const Tensor& tensor, const Tensor& model) {
  ARCHLOAD_REQUIRE(tensor.dtype() == model.dtype(), "'%s' must have the dtype of '%s', %s, not %s",
                   tensor.name(), model.name(), archload::dtype_name(model.dtype()),
                   archload::dtype_name(tensor.dtype()));
}

Heads describe_cache(const Tensor& cache, const Tensor& source) {
  require_dtype_of(cache, source);
  const Heads heads = describe_heads(cache);
  const int64_t wanted = describe_heads(source).elements();
  ARCHLOAD_REQUIRE(heads.elements() == wanted,
                   "'%s' must have %lld elements in a row, as '%s' has, not shape %s", cache.name(),
                   lld(wanted), source.name(), cache.shape_text().text);
  return heads;
}

Caches describe_caches(const Tensor& k, const Tensor& v, const Tensor& k_cache,
                       const Tensor& v_cache, const Tensor& indices, int64_t skipped) {
  Caches caches;
  caches.key = describe_cache(k_cache, k);
  require_dtype_of(v, k);
  require_leading_shape(v, k, 1);
  caches.value = describe_cache(v_cache, v);
  ARCHLOAD_REQUIRE(v_cache.size(0) == k_cache.size(0), "'%s' has %lld slots, but '%s' has %lld",
                   v_cache.name(), lld(v_cache.size(0)), k_cache.name(), lld(k_cache.size(0)));
  ARCHLOAD_REQUIRE(k_cache.size(0) > 0 || k.size(0) == 0, "'%s' has no slots", k_cache.name());
  indices.require_ndim(1);
  caches.indices = describe_per_row(indices, integer_dtype(indices), k);
  caches.slots = k_cache.size(0);
  caches.skipped = skipped;
  return caches;
}

void require_positions(const Context& call, const Tensor& positions, const Tensor& table) {
  require_below(call, positions, table.size(0), "the rows of 'cos_sin_cache'");
}

void require_slots(const Context& call, const Tensor& indices, const Caches& caches) {
  require_below(call, indices, caches.slots, "the slots of 'k_cache'", caches.skipped);
}

void run_steps(const Context& call, const HeadsProblem& problem, Optional<bool> enable_pdl,
               bool constant_weights) {
  const bool has_step = problem.query_weight.data != nullptr || problem.rotation.pairs > 0 ||
                        problem.caches.slots > 0;
  if (has_step &&
      problem.query.elements() + problem.key.elements() + problem.value.elements() > 0) {
    dispatch(call, problem, enable_pdl, constant_weights);
  }
}

void rotary_embedding(const Context& call, Tensor positions, MutableTensor query,
                      Optional<MutableTensor> key, int64_t head_size, Tensor cache, bool is_neox,
                      Optional<bool> enable_pdl, bool constant_weights) {
  RotaryProblem problem;
  problem.dtype = float_dtype(query);
  ARCHLOAD_REQUIRE(positions.ndim() == 1 || positions.ndim() == 2,
                   "'positions' must have 1 or 2 axes, not shape %s", positions.shape_text().text);
  ARCHLOAD_REQUIRE(head_size > 0, "'head_size' must be 1 or more, not %lld", lld(head_size));
  problem.query = describe_rotated_heads(query, positions, head_size);
  if (key) {
    key->require_dtype(query.dtype());
    problem.key = describe_rotated_heads(*key, positions, head_size);
  }
  if (cache.dtype() != archload::kFloat32) cache.require_dtype(query.dtype());
  problem.rotation = describe_rotation(cache, positions, head_size, is_neox);
  require_safe_memory(call, {{&query}, {if_present(key)}}, {&positions, &cache});
  require_positions(call, positions, cache);
  if (cache.numel() == 0 || problem.query.count + problem.key.count == 0) return;

  problem.shape = map_rows(positions.ndim(), head_size,
                           {{&positions, &problem.rotation.positions},
                            {&query, &problem.query.tokens},
                            {if_present(key), &problem.key.tokens}});
  if (cache.dtype() == query.dtype()) return dispatch(call, problem, enable_pdl, constant_weights);
  run_steps(call, as_steps(problem), enable_pdl, constant_weights);
}

void apply_rope_with_cos_sin_cache_inplace(const Context& call, MutableTensor q, MutableTensor k,
                                           Tensor table, Tensor positions, bool is_neox,
                                           int64_t rope_dim, Optional<bool> enable_pdl,
                                           bool constant_weights) {
  HeadsProblem problem = describe_query_and_key(q, k);
  problem.rotation = describe_fp32_rotation(table, positions, q, is_neox);
  ARCHLOAD_REQUIRE(rope_dim == 0 || rope_dim == table.size(1),
                   "'rope_dim' must be 0 or the width of '%s', %lld, not %lld", table.name(),
                   lld(table.size(1)), lld(rope_dim));
  require_safe_memory(call, {{&q}, {&k}}, {&table, &positions});
  require_positions(call, positions, table);
  run_steps(call, problem, enable_pdl, constant_weights);
}

void fused_inplace_qknorm(const Context& call, MutableTensor q, MutableTensor k, Tensor q_weight,
                          Tensor k_weight, double eps, Optional<bool> enable_pdl,
                          bool constant_weights) {
  HeadsProblem problem = describe_query_and_key(q, k);
  describe_norms(problem, q, q_weight, k_weight, eps);
  require_safe_memory(call, {{&q}, {&k}}, {&q_weight, &k_weight});
  run_steps(call, problem, enable_pdl, constant_weights);
}

void store_cache(const Context& call, Tensor k, Tensor v, MutableTensor k_cache,
                 MutableTensor v_cache, Tensor indices, int64_t reserved_skip_index,
                 Optional<bool> enable_pdl) {
  ARCHLOAD_REQUIRE(k.dtype().bits * k.dtype().lanes % 8 == 0,
                   "'k' must have elements of whole bytes");
  StoreProblem problem;
  problem.element_bytes = static_cast<int>(archload::dtype_bytes(k.dtype()));
  problem.key = describe_heads(k);
  problem.value = describe_heads(v);
  problem.caches = describe_caches(k, v, k_cache, v_cache, indices, reserved_skip_index);
  require_safe_memory(call, {{&k_cache}, {&v_cache}}, {&k, &v, &indices});
  require_slots(call, indices, problem.caches);
  if (k_cache.numel() + v_cache.numel() == 0) return;

  problem.shape.count = k.size(0);
  dispatch(call, problem, enable_pdl);
}

void qk_norm_rope_store(const Context& call, MutableTensor q, MutableTensor k, Optional<Tensor> v,
                        Tensor table, Tensor positions, bool is_neox, Optional<Tensor> q_weight,
                        Optional<Tensor> k_weight, double eps, Optional<MutableTensor> k_cache,
                        Optional<MutableTensor> v_cache, Optional<Tensor> indices,
                        int64_t reserved_skip_index, Optional<bool> enable_pdl,
                        bool constant_weights) {
  HeadsProblem problem = describe_query_and_key(q, k);
  problem.rotation = describe_fp32_rotation(table, positions, q, is_neox);
  if (q_weight || k_weight) {
    ARCHLOAD_REQUIRE(q_weight && k_weight, "the norm needs both 'q_weight' and 'k_weight'");
    describe_norms(problem, q, *q_weight, *k_weight, eps);
  }
  if (k_cache || v_cache || indices) {
    ARCHLOAD_REQUIRE(v && k_cache && v_cache && indices,
                     "the store needs all of 'v', 'k_cache', 'v_cache' and 'indices'");
    problem.caches = describe_caches(k, *v, *k_cache, *v_cache, *indices, reserved_skip_index);
    problem.value = describe_heads(*v);
  }
  require_safe_memory(call, {{&q}, {&k}, {if_present(k_cache)}, {if_present(v_cache)}},
                      {if_present(v), &table, &positions, if_present(q_weight),
                       if_present(k_weight), if_present(indices)});
  require_positions(call, positions, table);
  if (indices) require_slots(call, *indices, problem.caches);
  run_steps(call, problem, enable_pdl, constant_weights);
}

// Tokens that share a slot would race for it.
void distinct_indices(const archload::ExampleArgs& args) {
  const MutableTensor indices = args.tensor("indices");
  for (int64_t i = 0; i < indices.numel(); ++i) indices.data<int64_t>()[i] = i * 37 % 101;
}

ARCHLOAD_OP(rotary_embedding,
            "positions, query, key, head_size, cos_sin_cache, is_neox=True, enable_pdl=None, "
            "constant_weights=False")
ARCHLOAD_EXAMPLE(rotary_embedding,
                 "positions=i64[64]:0..511, query=bf16[64,4096], key=bf16[64,1024], "
                 "head_size=128, cos_sin_cache=bf16[512,128]",
                 0)

ARCHLOAD_OP(apply_rope_with_cos_sin_cache_inplace,
            "q, k, cos_sin_cache, positions, is_neox, rope_dim=0, enable_pdl=None, "
            "constant_weights=False")
ARCHLOAD_EXAMPLE(apply_rope_with_cos_sin_cache_inplace,
                 "q=f32[64,32,128], k=f32[64,8,128], cos_sin_cache=f32[512,128], "
                 "positions=i32[64]:0..511, is_neox=False",
                 1e-6)

ARCHLOAD_OP(fused_inplace_qknorm,
            "q, k, q_weight, k_weight, eps=1e-6, enable_pdl=None, constant_weights=False")
ARCHLOAD_EXAMPLE(fused_inplace_qknorm,
                 "q=f32[64,32,128], k=f32[64,8,128], q_weight=f32[128], k_weight=f32[128]", 1e-5)

ARCHLOAD_OP(store_cache, "k, v, k_cache, v_cache, indices, reserved_skip_index=0, enable_pdl=None")
ARCHLOAD_EXAMPLE_WITH(store_cache,
                      "k=bf16[64,1024], v=bf16[64,512], k_cache=bf16[101,1024], "
                      "v_cache=bf16[101,512], indices=i64[64]",
                      0, distinct_indices)

ARCHLOAD_OP(qk_norm_rope_store,
            "q, k, v, cos_sin_cache, positions, is_neox=True, q_weight=None, k_weight=None, "
            "eps=1e-6, k_cache=None, v_cache=None, indices=None, reserved_skip_index=-1, "
            "enable_pdl=None, constant_weights=False")
ARCHLOAD_EXAMPLE_WITH(qk_norm_rope_store,
                      "q=bf16[64,32,128], k=bf16[64,8,128], v=bf16[64,8,128], "
                      "cos_sin_cache=f32[512,128], positions=i64[64]:0..511, q_weight=bf16[128], "
                      "k_weight=bf16[128], k_cache=bf16[101,1024], v_cache=bf16[101,1024], "
                      "indices=i64[64]",
                      1e-2, distinct_indices)

}  // namespace
}  // namespace common_ops
