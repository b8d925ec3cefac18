// What each op has to compute, once its arguments have passed their checks: plain pointers, sizes
// and strides. ops/ fills these in; cpu/ and gpu/ each have a `run` for every one.
#pragma once

#include <cstdint>

namespace common_ops {

enum class Dtype : uint8_t { kFloat16, kBfloat16, kFloat32, kFloat8, kInt32, kInt64 };

// Row r lies at outer index r / inner_count and inner index r % inner_count. Two levels serve a
// [tokens, heads, width] slice of a wider tensor without a copy.
struct RowShape {
  int64_t count = 0;
  int64_t inner_count = 1;
  int64_t width = 0;
};

// Where one tensor keeps the rows of a RowShape. Strides count elements; a row is contiguous.
struct Rows {
  void* data = nullptr;
  int64_t outer_stride = 0;
  int64_t inner_stride = 0;
};

// The norms and the quantisation are one pipeline, of which each op uses some steps:
// add `residual`, normalise with `weight`, quantise with `scales`.
enum class NormSteps : uint8_t { kNorm, kAddNorm, kQuantize, kAddNormQuantize };

struct NormProblem {
  Dtype dtype{};
  NormSteps steps{};
  RowShape shape;
  Rows out;  // fp8 when quantising
  Rows input;
  Rows residual;
  Rows scales;
  const void* weight = nullptr;
  float weight_offset = -0.0F;  // adding -0 changes nothing, not even a zero's sign
  float eps = 0;
};

enum class Activation : uint8_t { kSilu, kGelu, kGeluTanh };

struct ActivationProblem {
  Dtype dtype{};
  Activation activation{};
  RowShape shape;
  Rows out;
  Rows gate;
  Rows up;
};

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

struct Heads {
  Rows tokens;
  int64_t stride = 0;
  int64_t count = 0;
};

struct RotaryProblem {
  Dtype dtype{};
  bool neox = true;
  RowShape shape;  // a row is a token; the width is the number of pairs that rotate in a head
  Rows positions;
  Heads query;
  Heads key;
  Rows cache;  // one level: outer_stride leads from one position to the next
  int64_t max_position = 0;
};

struct RouterProblem {
  Dtype dtype{};
  RowShape shape;  // the width is the number of experts
  Rows weights;
  Rows ids;
  Rows logits;
  const float* bias = nullptr;
  int k = 0;
  float softcap = 0;
  bool renormalize = false;
};

// Top-k and top-p differ only in what an entry weighs against the limit: one, or its own value.
struct RenormProblem {
  Dtype dtype{};
  bool by_mass = false;
  RowShape shape;
  Rows out;
  Rows probs;
  Rows limits;  // null data: `limit` holds for every row
  Dtype limits_dtype{};
  double limit = 0;
};

}  // namespace common_ops
