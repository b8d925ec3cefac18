// The ops around attention.
#pragma once

#include "base/devices.hpp"
#include "base/numbers.hpp"

namespace common_ops {

struct MergeProblem {
  Dtype dtype{};
  RowShape shape;
  Rows v_merged;
  Rows v_a;
  Rows v_b;
  Rows s_merged;
  Rows s_a;
  Rows s_b;
};

// One side of a merge holds no keys when its log-sum-exp is infinite.
COMMON_OPS_INLINE bool is_empty_side(float s) { return (bits_of(s) & ~kSignBit) == kInfinityBits; }

// Each token has `count` heads of `width` elements, `stride` apart.
struct Heads {
  Rows tokens;
  int64_t stride = 0;
  int64_t count = 0;
  int64_t width = 0;

  COMMON_OPS_INLINE int64_t elements() const { return count * width; }
  COMMON_OPS_INLINE bool is_dense() const { return count <= 1 || stride == width; }
  // Of a token's element, counting through its heads.
  COMMON_OPS_INLINE int64_t offset(int64_t element) const {
    return is_dense() ? element : element / width * stride + element % width;
  }
};

// A row of the table is `pairs` cosines, then as many sines.
struct Rotation {
  Rows table;  // one level: outer_stride leads from one position to the next
  int64_t table_rows = 0;
  int64_t pairs = 0;
  Rows positions;
  Dtype positions_dtype{};
  bool neox = true;

  template <class Index>
  COMMON_OPS_INLINE int64_t position(IndexPair<Index> token) const {
    return load_integer(positions.data, positions_dtype, offset_of(positions, token));
  }
};

// A rotation whose table has the heads' dtype, to which each product is rounded.
struct RotaryProblem {
  Dtype dtype{};
  RowShape shape;  // a row is a token
  Heads query;
  Heads key;
  Rotation rotation;
};

// A rotation into new tensors, with a cosine and a sine for each element of each token. Each
// product is rounded. The pairs hold the query, then the key.
struct GivenAnglesProblem {
  Dtype dtype{};
  RowShape shape;  // a row is a token; the width is that of a head
  Heads inputs[2];
  Heads outputs[2];
  Rows cos;
  Rows sin;
};

// The slots of the key and value caches that tokens go to.
struct Caches {
  Heads key;
  Heads value;
  PerRow indices;
  int64_t slots = 0;  // 0 without caches
  int64_t skipped = -1;

  COMMON_OPS_INLINE bool takes(int64_t slot) const {
    return is_within(slot, slots) && slot != skipped;
  }
  Rows index_rows() const { return {const_cast<void*>(indices.data), indices.stride}; }
  uint32_t narrow_skipped() const {
    return is_within(skipped, slots) ? static_cast<uint32_t>(skipped) : ~0U;
  }
};

struct StoreProblem {
  int element_bytes = 0;
  RowShape shape;  // a row is a token
  Heads key;
  Heads value;
  Caches caches;
};

// Any of three steps, in this order: the norm of each head, the rotation with an fp32 table, and
// the store. Each step rounds its result to the dtype.
struct HeadsProblem {
  Dtype dtype{};
  RowShape shape;  // a row is a token; the width is that of a head
  Heads query;
  Heads key;
  Heads value;
  Vector query_weight;  // null data: no norm
  Vector key_weight;
  float eps = 0;
  Rotation rotation;  // no pairs: no rotation
  Caches caches;
};

inline HeadsProblem as_steps(const RotaryProblem& problem) {
  HeadsProblem steps;
  steps.dtype = problem.dtype;
  steps.shape = problem.shape;
  steps.query = problem.query;
  steps.key = problem.key;
  steps.rotation = problem.rotation;
  return steps;
}

namespace cpu {
void run(const MergeProblem& problem, ThisThread);
void run(const RotaryProblem& problem, ThisThread);
void run(const GivenAnglesProblem& problem, ThisThread);
void run(const StoreProblem& problem, ThisThread);
void run(const HeadsProblem& problem, ThisThread);
}  // namespace cpu

namespace gpu {
void run(const MergeProblem& problem, const Launch& launch);
void run(const RotaryProblem& problem, const Launch& launch);
void run(const GivenAnglesProblem& problem, const Launch& launch);
void run(const StoreProblem& problem, const Launch& launch);
void run(const HeadsProblem& problem, const Launch& launch);
}  // namespace gpu

}  // namespace common_ops
