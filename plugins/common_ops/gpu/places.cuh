// How a thread finds its data. A small launch waits for every instruction before its first load, so
// the host works out all that it can, and passes even the grid's sizes as arguments: reading
// blockDim or gridDim costs 30 ns on an H100.
#pragma once

#include <type_traits>

#include "base/numbers.hpp"
#include "gpu/cache.cuh"

namespace common_ops::gpu {

constexpr int kWarpSize = 32;
constexpr int kMaxBlock = 1024;
constexpr unsigned kWholeWarp = 0xffffffffU;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Kernels count threads and rows in 32 bits, which shortens a small launch by a tenth. The most
// general kernel of each op also has a 64-bit form. Offsets in memory always have 64.
constexpr bool fits_narrow_index(int64_t count) { return count < (int64_t{1} << 31); }

constexpr bool is_power_of_two(int64_t number) { return (number & (number - 1)) == 0; }

constexpr int log2_ceil(int64_t number) {
  int bits = 0;
  while ((int64_t{1} << bits) < number) ++bits;
  return bits;
}

// Divides by a number that the host knows, with one multiplication.
template <class Index>
class Divider;

template <>
class Divider<uint32_t> {
 public:
  explicit Divider(int64_t divisor)
      : divisor_(static_cast<uint32_t>(divisor)), shift_(log2_ceil(divisor)) {
    reciprocal_ = static_cast<uint32_t>(ceil_div(int64_t{1} << (31 + shift_), divisor));
  }

  // Exact for indices that fit a narrow index.
  __device__ IndexPair<uint32_t> split(uint32_t index) const {
    const uint32_t quotient = __umulhi(2 * index, reciprocal_) >> shift_;
    return {quotient, index - quotient * divisor_};
  }

 private:
  uint32_t divisor_;
  uint32_t reciprocal_;
  uint32_t shift_;
};

template <>
class Divider<int64_t> {
 public:
  explicit Divider(int64_t divisor) : divisor_(divisor), reciprocal_(~uint64_t{0} / divisor) {}

  __device__ RowIndex split(int64_t index) const {
    // The reciprocal is rounded down, so this is the quotient or one less.
    const int64_t quotient = __umul64hi(index, reciprocal_);
    const int64_t rest = index - quotient * divisor_;
    return rest < divisor_ ? RowIndex{quotient, rest} : RowIndex{quotient + 1, rest - divisor_};
  }

 private:
  int64_t divisor_;
  uint64_t reciprocal_;
};

// Whether every row starts at a multiple of `pack_size` elements.
inline bool rows_aligned(const Rows& rows, int element_bytes, int pack_size) {
  const auto start = static_cast<int64_t>(reinterpret_cast<uintptr_t>(rows.data) / element_bytes);
  return (start | rows.outer_stride | rows.inner_stride) % pack_size == 0;
}

// Whether rows are evenly spaced, by a stride that fits 32 bits.
inline bool has_narrow_stride(const Rows& rows, int element_bytes = 1) {
  return rows.inner_stride == 0 && fits_narrow_index(abs(rows.outer_stride) * element_bytes);
}

// Makes the compiler work an address out here, instead of where it is used.
template <class T>
__device__ T* pinned(T* address) {
  size_t global = __cvta_generic_to_global(address);
  asm volatile("" : "+l"(global));
  return static_cast<T*>(__cvta_global_to_generic(global));
}

// In C++, this product can take four instructions.
template <class T>
__device__ T* stepped(T* address, int32_t steps, int32_t step_bytes) {
  int64_t bytes;
  asm("mul.wide.s32 %0, %1, %2;" : "=l"(bytes) : "r"(steps), "r"(step_bytes));
  using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
  return pinned(reinterpret_cast<T*>(reinterpret_cast<Byte*>(address) + bytes));
}

// Rows with a narrow stride in bytes, numbered from the last. Blocks start in order, and of an
// input that was just written, the last rows are the likeliest to be still in the cache.
class RowsFromEnd {
 public:
  RowsFromEnd() = default;
  RowsFromEnd(const Rows& rows, int64_t count, int element_bytes)
      : last_(static_cast<char*>(rows.data) + (count - 1) * rows.outer_stride * element_bytes),
        step_(static_cast<int32_t>(-rows.outer_stride * element_bytes)) {}

  template <class T>
  __device__ T* at(int32_t row) const {
    return stepped(reinterpret_cast<T*>(last_), row, step_);
  }
  template <class T>
  __device__ T* at(int32_t row, uint32_t column) const {
    return pinned(at<T>(row) + column);
  }

 private:
  char* last_ = nullptr;
  int32_t step_ = 0;
};

// Numbers the threads of a flat grid, in which the first blocks likewise take the last numbers.
template <class Index>
class FlatNumbers {
 public:
  FlatNumbers(int64_t count, int block)
      : last_start_((count - 1) / block * block), block_(block), count_(count) {}

  __device__ Index mine() const { return last_start_ - blockIdx.x * block_ + threadIdx.x; }
  __device__ bool has(Index number) const { return number < count_; }

 private:
  Index last_start_;
  Index block_;
  Index count_;
};

}  // namespace common_ops::gpu
