// What every kernel shares: finding its row, dependent launch, and the launch itself.
#pragma once

#include <cuda_runtime.h>

#include "numbers.hpp"
#include "run.hpp"
#include "variant_tuning.cuh"

namespace common_ops::gpu {

constexpr int kWarpSize = 32;
constexpr int kMaxBlock = 1024;
constexpr unsigned kWholeWarp = 0xffffffffU;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Kernels count threads and rows in 32 bits, which shortens a small launch by a tenth. The most
// general kernel of each op also has a 64-bit form. Offsets in memory always have 64.
constexpr bool fits_narrow_index(int64_t count) { return count < (int64_t{1} << 31); }

// Divides by a number that the host knows, with one multiplication.
template <class Index>
class Divider;

template <>
class Divider<uint32_t> {
 public:
  explicit Divider(int64_t divisor) : divisor_(static_cast<uint32_t>(divisor)) {
    while ((int64_t{1} << shift_) < divisor) ++shift_;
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
  uint32_t shift_ = 0;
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

// Under dependent launch a kernel starts while the one before it still runs.
class Overlap {
 public:
  // A block has `block_packs` packs of each input.
  Overlap(const Launch& launch, int block_packs) {
    if (!launch.dependent) return;
    early_blocks_ =
        max(launch.device.multiprocessors * variant::kPrefetchPacksPerSm / block_packs, 1);
  }

  // Whether this block starts early enough to gain by asking for its data before it waits.
  __device__ bool should_prefetch() const { return blockIdx.x < early_blocks_; }

  // A kernel reads and writes nothing before this. It then lets the next one start in the same way.
  __device__ void await_earlier_kernels() const {
#if __CUDA_ARCH__ >= 900
    if (early_blocks_ == 0) return;
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
  }

 private:
  unsigned early_blocks_ = 0;  // none only without dependent launch
};

// Makes the compiler work an address out here, before the wait, instead of where it is used.
template <class T>
__device__ T* pinned(T* address) {
  size_t global = __cvta_generic_to_global(address);
  asm volatile("" : "+l"(global));
  return static_cast<T*>(__cvta_global_to_generic(global));
}

struct Grid {
  int64_t blocks;
  dim3 block;
  int cluster = 1;
  int shared_bytes = 0;
};

template <class Arguments>
void launch_kernel(void (*kernel)(Arguments), const Grid& grid, const Launch& launch,
                   const Arguments& arguments) {
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config{};
  // CUDA refuses the largest count, so a grid that is too large fails instead of wrapping.
  config.gridDim = static_cast<unsigned>(grid.blocks < ~0U ? grid.blocks : ~0U);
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
