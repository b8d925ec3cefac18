// What every kernel shares: finding its row, dependent launch, and the launch itself.
#pragma once

#include <cuda_runtime.h>

#include "base/devices.hpp"
#include "base/numbers.hpp"
#include "gpu/variant.cuh"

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

// Under dependent launch a kernel starts while the one before it still runs. After a kernel without
// it, all that comes before the first load adds to the time: on an H100, 2 ns for each dependent
// instruction and 50 ns for each 64 bytes of arguments. So the kernels for the usual layouts take
// few, narrow arguments, in the order in which they need them.
class Overlap {
 public:
  // A block has `block_packs` packs of each input.
  Overlap(const Launch& launch, int block_packs) {
    if (!launch.dependent) return;
    const int blocks =
        max(launch.device.multiprocessors * variant::kPrefetchPacksPerSm / block_packs, 1);
    early_blocks_ = launch.constant_weights ? -blocks : blocks;
  }

  // Whether this block starts early enough to gain by asking for its data before it waits.
  __device__ bool should_prefetch() const { return blockIdx.x < unsigned(abs(early_blocks_)); }

  // Comes before the first read of a weight, which a caller may promise to be constant.
  __device__ void await_weights() const {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{.reg .pred p; setp.gt.s32 p, %0, 0; @p griddepcontrol.wait;}" ::"r"(early_blocks_)
        : "memory");
#endif
  }

  // A kernel reads and writes nothing else before this.
  __device__ void await_earlier_kernels(bool starts_next = true) const {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    start_next(starts_next);
  }

  __device__ void start_next(bool now) const {
#if __CUDA_ARCH__ >= 900
    asm volatile("{.reg .pred p; setp.ne.s32 p, %0, 0; @p griddepcontrol.launch_dependents;}" ::"r"(
                     now ? early_blocks_ : 0)
                 : "memory");
#endif
  }

 private:
  int early_blocks_ = 0;  // 0 without dependent launch, and negative with constant weights
};

// A kernel that has to block in its wait wakes 0.2 us later than one that arrives just in time.
// With few rows that outweighs its prefetching, so the kernel before should start it later.
__device__ inline bool has_few_rows() { return gridDim.x <= 16; }

// Blocks start in order, and those that start first take the last rows: of an input that was just
// written, they are the likeliest to be still in the cache.
__device__ inline uint32_t block_from_end() { return gridDim.x - 1 - blockIdx.x; }

// Whether rows are evenly spaced, by a stride that fits a kernel's narrow argument.
inline bool has_narrow_stride(const Rows& rows) {
  return rows.inner_stride == 0 && fits_narrow_index(abs(rows.outer_stride));
}

// Dense int32 or int64 indices into a table of under 2^31 rows.
struct Indices {
  const uint32_t* words;
  uint32_t words_each;

  Indices(const void* data, Dtype dtype)
      : words(static_cast<const uint32_t*>(data)), words_each(dtype == Dtype::kInt64 ? 2 : 1) {}

  __device__ const uint32_t* at(uint32_t number) const { return words + number * words_each; }

  // One that does not fit comes out as 2^31 or more.
  __device__ uint32_t load(const uint32_t* address) const {
    const uint32_t high = words_each == 2 ? address[1] : 0;
    return address[0] | (high != 0 ? kSignBit : 0);
  }
};

// Makes the compiler work an address out here, before the wait, instead of where it is used.
template <class T>
__device__ T* pinned(T* address) {
  size_t global = __cvta_generic_to_global(address);
  asm volatile("" : "+l"(global));
  return static_cast<T*>(__cvta_global_to_generic(global));
}

// For kernels whose warps loop over their work: enough blocks to fill the GPU.
inline int64_t looping_blocks(int64_t wanted, const Launch& launch) {
  return min(wanted, int64_t{64} * launch.device.multiprocessors);
}

constexpr int kMostBlocksY = 65535;

struct Grid {
  int64_t blocks;
  dim3 block;
  int cluster = 1;
  int shared_bytes = 0;
  unsigned blocks_y = 1;
};

template <class Arguments>
void launch_kernel(void (*kernel)(Arguments), const Grid& grid, const Launch& launch,
                   const Arguments& arguments) {
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config{};
  // CUDA refuses the largest count, so a grid that is too large fails instead of wrapping.
  config.gridDim = static_cast<unsigned>(grid.blocks < ~0U ? grid.blocks : ~0U);
  config.gridDim.y = grid.blocks_y;
  config.blockDim = grid.block;
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = static_cast<cudaStream_t>(launch.stream);
  config.attrs = attributes;
  if (launch.dependent) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
  }
  if (grid.cluster > 1) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeClusterDimension;
    attribute.val.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
  }
  cudaLaunchKernelEx(&config, kernel, arguments);
}

}  // namespace common_ops::gpu
