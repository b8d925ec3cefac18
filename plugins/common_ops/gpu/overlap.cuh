// Dependent launch, under which a kernel starts while the one before it still runs.
#pragma once

#include "base/devices.hpp"
#include "gpu/places.cuh"

namespace common_ops::gpu {

class Overlap {
 public:
  // For a kernel that does not prefetch.
  explicit Overlap(const Launch& launch, int64_t blocks = 0)
      : dependent_(launch.dependent),
        weights_wait_(launch.dependent && !launch.constant_weights),
        has_many_blocks_(launch.dependent && blocks > 16) {}

  // Each of `blocks` reads `block_packs` packs.
  Overlap(const Launch& launch, int64_t blocks, int64_t block_packs) : Overlap(launch, blocks) {
    if (!launch.dependent) return;
    const int64_t each = max(block_packs, int64_t{1});
    early_blocks_ = ceil_div(launch.tuning().prefetched_packs(blocks * each), each);
  }

  // Whether this block starts early enough to gain by asking for its data before it waits.
  __device__ bool should_prefetch() const { return blockIdx.x < early_blocks_; }

  // Comes before the first read of a weight, which a caller may promise to be constant.
  __device__ void await_weights() const {
    if (weights_wait_ != 0) wait();
  }

  // A kernel reads and writes nothing else before this, which also lets the next one start.
  __device__ void await_earlier_kernels() const {
    wait();
    start_next();
  }

  // A kernel that has to block in its wait wakes 0.2 us later than one that arrives just in time.
  // With few blocks that outweighs its prefetching, so a kernel may call start_next later itself.
  __device__ void await_earlier_kernels_and_hold_next() const {
    wait();
    start_next_if(has_many_blocks_);
  }
  __device__ void start_next() const { start_next_if(dependent_); }

 private:
  static __device__ void wait() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  }

  static __device__ void start_next_if(uint32_t now) {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{.reg .pred p; setp.ne.u32 p, %0, 0; @p griddepcontrol.launch_dependents;}" ::"r"(now)
        : "memory");
#endif
  }

  // Whole words, which an instruction can test where they lie.
  uint32_t dependent_;
  uint32_t early_blocks_ = 0;
  uint32_t weights_wait_;
  uint32_t has_many_blocks_;
};

}  // namespace common_ops::gpu
