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

  struct Shared {
    uint4 of_warps[kWarps][kMostPacks];
    uint4 result[kMostPacks];
    // Reductions use each half in turn, since one block may be a round ahead of another.
    uint4 of_blocks[2][kMostBlocks][kMostPacks];
    cluster::Inbox inboxes[2];
  };

  // The inboxes must be open.
  __device__ Team(Shared& shared, unsigned size) : shared_(shared), size_(size) {}

  // `within_warp` combines the values of a warp's lanes, of which some may be Value{}. Every thread
  // gets the result.
  template <class Value, class WithinWarp>
  __device__ Value reduce(Value value, WithinWarp within_warp) {
    static_assert(alignof(Value) == kPackBytes && sizeof(Value) <= kMostPacks * kPackBytes);
    auto* of_warps = reinterpret_cast<Value*>(shared_.of_warps);
    auto& result = reinterpret_cast<Value&>(shared_.result);
    value = within_warp(value);
    if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    // The other warps leave their turns to the multiprocessor's other block.
    if (threadIdx.x < kWarpSize) {
      value = within_warp(threadIdx.x < kWarps ? of_warps[threadIdx.x] : Value{});
      if (size_ > 1) value = within_warp(exchange(value));
      if (threadIdx.x == 0) result = value;
    }
    __syncthreads();
    return result;
  }

 private:
  // Lane i gets the value of block i.
  template <class Value>
  __device__ Value exchange(const Value& value) {
    constexpr int kPacks = sizeof(Value) / kPackBytes;
    const unsigned round = rounds_++;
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
    return threadIdx.x < size_ ? of_blocks[threadIdx.x] : Value{};
  }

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
