// Reads and writes one row of any dtype as floats.
#pragma once

#include <vector>

#include "base/numbers.hpp"

// Compiles a function's loops for AVX2 and AVX-512 as well, with the same results. On Windows, GCC
// can neither choose among such copies nor align the stack for them.
#if defined(__x86_64__) && !defined(_WIN32)
#define COMMON_OPS_AVX
#define COMMON_OPS_VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define COMMON_OPS_VECTORIZED
#endif

namespace common_ops::cpu {

using Values = std::vector<float>;

class Row {
 public:
  Row(const Rows& rows, Dtype dtype, RowIndex index, int64_t offset = 0)
      : data_(static_cast<char*>(rows.data) + (offset_of(rows, index) + offset) * size_of(dtype)),
        dtype_(dtype) {}
  explicit Row(const Vector& vector)
      : data_(const_cast<void*>(vector.data)), dtype_(vector.dtype) {}

  // As many elements as `values` has. The 8-bit formats can only be written, and saturate.
  void read(Values& values) const;
  void write(const Values& values) const;

 private:
  void* data_;
  Dtype dtype_;
};

void round_to(Dtype dtype, Values& values);

}  // namespace common_ops::cpu
