// The blocks that share a row of logits: a cluster, or one block.
#pragma once

#include "gpu/cluster.cuh"
#include "gpu/warp.cuh"
#include "sampling/logits.cuh"

namespace common_ops::gpu::sampling {

class Team {
 public:
  static constexpr int kWarps = kBlock / kWarpSize;
  static constexpr int kMostBlocks = 16;
  static constexpr int kMostPacks = 2;  // in a value that is reduced

  // Reductions use each half in turn, so that one never overwrites what the last is still reading.
  struct Shared {
    uint4 of_warps[2][kWarps][kMostPacks];
    uint4 of_blocks[2][kMostBlocks][kMostPacks];
    cluster::Inbox inboxes[2];
  };

  // The inboxes must be open.
  __device__ Team(Shared& shared, unsigned size) : shared_(shared), size_(size) {}

  // `within_warp` combines the values of a warp's lanes, of which some may be Value{}. Every thread
  // gets the result.
  template <class Value, class WithinWarp>
  __device__ Value reduce(Value value, WithinWarp within_warp) {
    constexpr int kPacks = sizeof(Value) / kPackBytes;
    static_assert(alignof(Value) == kPackBytes && kPacks <= kMostPacks);
    const unsigned lane = threadIdx.x % kWarpSize;
    const unsigned round = rounds_++;
    auto* of_warps = reinterpret_cast<Value*>(shared_.of_warps[round % 2]);
    value = within_warp(value);
    if (lane == 0) of_warps[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    value = within_warp(lane < kWarps ? of_warps[lane] : Value{});
    if (size_ == 1) return value;

    cluster::Inbox& inbox = shared_.inboxes[round % 2];
    auto* of_blocks = reinterpret_cast<Value*>(shared_.of_blocks[round % 2]);
    uint4 packs[kPacks];
    memcpy(packs, &value, sizeof value);
#pragma unroll
    for (int i = 0; i < kPacks && threadIdx.x < size_; ++i) {
      inbox.store(threadIdx.x, reinterpret_cast<uint4*>(of_blocks + cluster::rank()) + i, packs[i]);
    }
    if (threadIdx.x == 0) inbox.expect(size_ * sizeof value);
    inbox.wait(round / 2);
    return within_warp(lane < size_ ? of_blocks[lane] : Value{});
  }

 private:
  Shared& shared_;
  unsigned size_;
  unsigned rounds_ = 0;
};

template <auto kKernel>
void allow_large_clusters(const Device& device) {
  if (device.tuning.largest_cluster > 8)
    set_attribute_once<kKernel, cudaFuncAttributeNonPortableClusterSizeAllowed>(device, 1);
}

}  // namespace common_ops::gpu::sampling
