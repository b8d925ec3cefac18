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

// Divides 64-bit indices by a divisor that the host knows, with one multiplication.
class Divider {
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

// Under dependent launch a kernel starts while the one before it still runs, so it reads and
// writes nothing before this call. It then lets the next kernel start in the same way.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
#ifdef EARLY_TRIGGER
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#else
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
#endif
}

// How many blocks, from the first, start early enough under dependent launch to gain by asking
// for their data before they wait.
inline unsigned early_blocks(const Launch& launch, int block_threads) {
  if (!launch.dependent) return 0;
  return launch.device.multiprocessors * variant::kPrefetchThreadsPerSm / block_threads;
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
