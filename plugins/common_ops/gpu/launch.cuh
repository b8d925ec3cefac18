// Launching a kernel.
#pragma once

#include <cuda_runtime.h>

#include "gpu/overlap.cuh"
#include "gpu/places.cuh"

namespace common_ops::gpu {

// For kernels whose warps loop over their work: enough blocks to fill the GPU.
inline int64_t looping_blocks(int64_t wanted, const Launch& launch) {
  return min(wanted, 64 * launch.tuning().multiprocessors);
}

constexpr int kMostBlocksY = 65535;

// For __launch_bounds__: the blocks that make up `threads`, or as many as 7.5 holds.
constexpr int resident_blocks(int block, int threads) {
#if __CUDA_ARCH__ == 750
  if (threads > 1024) return 1024 / block;
#endif
  return threads / block;
}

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
