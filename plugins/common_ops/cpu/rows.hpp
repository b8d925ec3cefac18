// Reads and writes one row of any dtype as floats.
#pragma once

#include <archload/floats.hpp>
#include <vector>

#include "numbers.hpp"

namespace common_ops::cpu {

using Values = std::vector<float>;

inline RowIndex index_of(const RowShape& shape, int64_t row) {
  return {row / shape.inner_count, row % shape.inner_count};
}

class Row {
 public:
  Row(const Rows& rows, Dtype dtype, RowIndex index, int64_t offset = 0)
      : data_(static_cast<char*>(rows.data) + (offset_of(rows, index) + offset) * size_of(dtype)),
        dtype_(dtype) {}

  float get(int64_t i) const {
    if (dtype_ == Dtype::kFloat16) return static_cast<float>(at<archload::Float16>(i));
    if (dtype_ == Dtype::kBfloat16) return float_from(uint32_t{at<uint16_t>(i)} << 16);
    return at<float>(i);
  }

  void set(int64_t i, float value) const {
    if (dtype_ == Dtype::kFloat16) at<archload::Float16>(i) = archload::Float16(value);
    if (dtype_ == Dtype::kBfloat16) at<uint16_t>(i) = to_bfloat16(value);
    if (dtype_ == Dtype::kFloat8) at<uint8_t>(i) = to_float8(value);
    if (dtype_ == Dtype::kFloat32) at<float>(i) = value;
  }

  Values read(int64_t width) const {
    Values values(width);
    for (int64_t i = 0; i < width; ++i) values[i] = get(i);
    return values;
  }

  void write(const Values& values) const {
    int64_t i = 0;
    for (const float value : values) set(i++, value);
  }

  template <class T>
  T& at(int64_t i) const {
    return static_cast<T*>(data_)[i];
  }

 private:
  void* data_;
  Dtype dtype_;
};

inline float rounded_to(Dtype dtype, float value) {
  if (dtype == Dtype::kFloat16) return static_cast<float>(archload::Float16(value));
  return dtype == Dtype::kBfloat16 ? float_from(uint32_t{to_bfloat16(value)} << 16) : value;
}

}  // namespace common_ops::cpu
