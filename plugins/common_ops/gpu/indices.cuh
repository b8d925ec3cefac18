// Positions, slots and rows: indices that a kernel reads, and follows into a table.
#pragma once

#include "gpu/places.cuh"

// What `assert` calls, as the PTX Writer's Guide declares it. Unlike the macro, NDEBUG leaves it
// in.
extern "C" __device__ void __assertfail(const char* message, const char* file, unsigned line,
                                        const char* function, size_t character_bytes);

namespace common_ops::gpu {

// For an index past its table, which only the GPU can see. Most of these ops have no output that
// could show it, so the kernel fails as PyTorch's indexing does.
__device__ inline void stop_if(bool is_past, const char* cause) {
  if (is_past) {
    __assertfail(cause, "common_ops", 0, "a kernel", 1);
    __builtin_unreachable();
  }
}

// An int32 or int64 for each row, that indexes a table of under 2^31 rows.
class IndicesFromEnd : RowsFromEnd {
 public:
  IndicesFromEnd(const Rows& indices, int64_t count, Dtype dtype)
      : RowsFromEnd(indices, count, size_of(dtype)), wide_(dtype == Dtype::kInt64) {}

  static bool serves(const Rows& indices) { return has_narrow_stride(indices, sizeof(int64_t)); }

  __device__ const uint32_t* at(int32_t row) const { return RowsFromEnd::at<uint32_t>(row); }

  // Its low word, and its high word or 0.
  __device__ uint2 load(const uint32_t* address, CacheHint hint) const {
    return hint.load_index(address, wide_);
  }

  __device__ int64_t value(uint2 index) const {
    return wide_ != 0 ? int64_t(uint64_t{index.y} << 32 | index.x) : int32_t(index.x);
  }

  static __device__ bool is_below(uint2 index, uint32_t count) {
    return (index.y == 0) & (index.x < count);
  }

 private:
  uint32_t wide_;
};

}  // namespace common_ops::gpu
