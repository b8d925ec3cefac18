// The blocks that share a row of logits: a cluster, or one block.
#pragma once

#include "gpu/cluster.cuh"
#include "gpu/warp.cuh"
#include "sampling/logits.cuh"

namespace common_ops::gpu::sampling {

class Team {
 public:
  static constexpr int kWarps = kBlock / kWarpSize;
  static constexpr int kMostBlocks = variant::kLargestSampleCluster;

  // Reductions use each half in turn, so that one never overwrites what the last is still reading.
  struct Shared {
    uint4 of_warps[2][kWarps];
    uint4 of_blocks[2][kMostBlocks];
    cluster::Inbox inboxes[2];
  };

  // The inboxes must be open.
  __device__ Team(Shared& shared, unsigned size) : shared_(shared), size_(size) {}

  // `within_warp` combines the values of a warp's lanes, of which some may be zeros. Every thread
  // gets the result.
  template <class WithinWarp>
  __device__ uint4 reduce(uint4 value, WithinWarp within_warp) {
    const unsigned lane = threadIdx.x % kWarpSize;
    const unsigned round = rounds_++;
    uint4* of_warps = shared_.of_warps[round % 2];
    value = within_warp(value);
    if (lane == 0) of_warps[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    value = within_warp(lane < kWarps ? of_warps[lane] : uint4{});
    if (size_ == 1) return value;

    cluster::Inbox& inbox = shared_.inboxes[round % 2];
    uint4* of_blocks = shared_.of_blocks[round % 2];
    if (threadIdx.x < size_) inbox.store(threadIdx.x, of_blocks + cluster::rank(), value);
    if (threadIdx.x == 0) inbox.expect(size_ * sizeof(uint4));
    inbox.wait(round / 2);
    return within_warp(lane < size_ ? of_blocks[lane] : uint4{});
  }

 private:
  Shared& shared_;
  unsigned size_;
  unsigned rounds_ = 0;
};

template <auto kKernel>
void allow_large_clusters(const Device& device) {
  if (Team::kMostBlocks > 8)
    set_attribute_once<kKernel, cudaFuncAttributeNonPortableClusterSizeAllowed>(device, 1);
}

}  // namespace common_ops::gpu::sampling
