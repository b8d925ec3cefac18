// The blocks that share a row of logits: a cluster, or one block.
#pragma once

#include "gpu/cluster.cuh"
#include "gpu/warp.cuh"

namespace common_ops::gpu {

class Team {
 public:
  static constexpr int kBlock = 512;
  static constexpr int kWarps = kBlock / kWarpSize;
  static constexpr int kMostBlocks = variant::kLargestSampleCluster;

  // Reductions use each half in turn, so that one never overwrites what the last is still reading.
  struct Shared {
    uint4 of_warps[2][kWarps];
    uint4 of_blocks[2][kMostBlocks];
    cluster::Inbox inboxes[2];
  };

  __device__ Team(Shared& shared, unsigned size) : shared_(shared), size_(size) {}

  // Once in a kernel, and followed by cluster::wait() before the first mail.
  __device__ void gather() {
    if (threadIdx.x == 0) {
      for (cluster::Inbox& inbox : shared_.inboxes) inbox.open();
    }
    cluster::arrive_with_inboxes();
  }

  __device__ unsigned size() const { return size_; }

  // `within_warp` combines the values of a warp's lanes, of which some may be zeros. Every thread
  // gets the result.
  template <class WithinWarp>
  __device__ uint4 reduce_block(uint4 value, WithinWarp within_warp) {
    const unsigned lane = threadIdx.x % kWarpSize;
    uint4* of_warps = shared_.of_warps[block_rounds_++ % 2];
    value = within_warp(value);
    if (lane == 0) of_warps[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    return within_warp(lane < kWarps ? of_warps[lane] : uint4{});
  }

  template <class WithinWarp>
  __device__ uint4 reduce(uint4 value, WithinWarp within_warp) {
    return reduce_blocks(reduce_block(value, within_warp), within_warp);
  }

  // Straight after reduce_block.
  template <class WithinWarp>
  __device__ uint4 reduce_blocks(uint4 value, WithinWarp within_warp) {
    if (size_ == 1) return value;
    const unsigned lane = threadIdx.x % kWarpSize;
    cluster::Inbox& inbox = shared_.inboxes[rounds_ % 2];
    uint4* of_blocks = shared_.of_blocks[rounds_ % 2];
    if (threadIdx.x < size_) inbox.store(threadIdx.x, of_blocks + cluster::rank(), value);
    if (threadIdx.x == 0) inbox.expect(size_ * sizeof(uint4));
    inbox.wait(rounds_++ / 2);
    return within_warp(lane < size_ ? of_blocks[lane] : uint4{});
  }

 private:
  Shared& shared_;
  unsigned size_;
  unsigned block_rounds_ = 0;
  unsigned rounds_ = 0;
};

}  // namespace common_ops::gpu
