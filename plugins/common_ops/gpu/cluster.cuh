// The blocks of a cluster, which can write to each other's shared memory. Before 9.0, and in a
// launch without clusters, a block is a cluster of one and has no mail to send.
#pragma once

#include <cstdint>

#if __CUDA_ARCH__ >= 900
#define COMMON_OPS_CLUSTER_ASM(...) asm volatile(__VA_ARGS__ : "memory")
#else
#define COMMON_OPS_CLUSTER_ASM(...)
#endif

namespace common_ops::gpu::cluster {

__device__ inline unsigned size() {
  unsigned size = 1;
#if __CUDA_ARCH__ >= 900
  size = __clusterSizeInBlocks();
#endif
  return size;
}

__device__ inline unsigned rank() {
  unsigned rank = 0;
#if __CUDA_ARCH__ >= 900
  rank = __clusterRelativeBlockRank();
#endif
  return rank;
}

// A barrier in two halves. Publishing earlier writes takes a slow fence, so after a barrier of
// its block one warp can do that for all.
__device__ inline void arrive(bool publish) {
  if (publish) {
    COMMON_OPS_CLUSTER_ASM("barrier.cluster.arrive.release;" : :);
  } else {
    COMMON_OPS_CLUSTER_ASM("barrier.cluster.arrive.relaxed;" : :);
  }
}
__device__ inline void wait() { COMMON_OPS_CLUSTER_ASM("barrier.cluster.wait;" : :); }

// Counts the bytes that arrive from the cluster, once. Unlike a barrier it needs no fence.
class Inbox {
 public:
  // A cluster barrier must come between this and the first mail.
  __device__ void expect(uint32_t bytes) {
    COMMON_OPS_CLUSTER_ASM(
        "mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
        : : "r"(here(this)), "r"(bytes));
  }

  // These act on the copy of `shared` that `block` holds, and count in that block's inbox.
  __device__ void add(unsigned block, uint32_t* shared, uint32_t value) {
    COMMON_OPS_CLUSTER_ASM(
        "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 "
        "[%0], %1, [%2];" : : "r"(in(block, shared)),
        "r"(value), "r"(in(block, this)));
  }
  __device__ void add(unsigned block, uint64_t* shared, uint64_t value) {
    COMMON_OPS_CLUSTER_ASM(
        "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u64 "
        "[%0], %1, [%2];" : : "r"(in(block, shared)),
        "l"(value), "r"(in(block, this)));
  }
  __device__ void store(unsigned block, float* shared, float value) {
    COMMON_OPS_CLUSTER_ASM(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" : : "r"(
            in(block, shared)),
        "f"(value), "r"(in(block, this)));
  }

  __device__ void wait() const {
    uint32_t full = 1;
    do {
      COMMON_OPS_CLUSTER_ASM(
          "{.reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%1], 0; "
          "selp.u32 %0, 1, 0, p;}" : "=r"(full) : "r"(here(this)));
    } while (full == 0);
  }

 private:
  static __device__ uint32_t here(const void* shared) { return __cvta_generic_to_shared(shared); }
  static __device__ uint32_t in(unsigned block, const void* shared) {
    uint32_t address = here(shared);
#if __CUDA_ARCH__ >= 900
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
#endif
    return address;
  }

  uint64_t barrier_;
};

}  // namespace common_ops::gpu::cluster
