// The words in which a family describes a checked call, its "problem": pointers, sizes and strides.
#pragma once

#include <cstdint>

namespace common_ops {

enum class Dtype : uint8_t { kFloat16, kBfloat16, kFloat32, kFloat8, kInt8, kInt32, kInt64 };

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

// One number for each row, from a tensor or, where `data` is null, the same for all.
struct PerRow {
  const void* data = nullptr;
  int64_t stride = 0;
  Dtype dtype{};
  float real = 0;
  int64_t integer = 0;
};

// A dense vector of any float dtype.
struct Vector {
  const void* data = nullptr;
  Dtype dtype{};
};

}  // namespace common_ops
