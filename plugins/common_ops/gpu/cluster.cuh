// The blocks of a cluster, which can write to each other's shared memory. Before 9.0, and in a
// launch without clusters, a block is a cluster of one and has no mail to send.
#pragma once

#include <atomic>

#include "gpu/launch.cuh"

// st.async and red.async came with CUDA 12.1.
#define COMMON_OPS_CUDA_HAS_MAIL (CUDART_VERSION >= 12010)

#if __CUDA_ARCH__ >= 900 && COMMON_OPS_CUDA_HAS_MAIL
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
// Publishes nothing but the inboxes that the first warp opened, which is quick.
__device__ inline void arrive_with_inboxes() {
  if (threadIdx.x < kWarpSize) {
    __syncwarp();
    COMMON_OPS_CLUSTER_ASM("fence.mbarrier_init.release.cluster;" : :);
  }
  arrive(false);
}
__device__ inline void wait() { COMMON_OPS_CLUSTER_ASM("barrier.cluster.wait;" : :); }

// Counts the bytes that arrive from the cluster, round by round. Unlike a barrier it needs no
// fence.
class Inbox {
 public:
  // A cluster barrier must come between this and the first mail.
  __device__ void open() {
    COMMON_OPS_CLUSTER_ASM("mbarrier.init.shared.b64 [%0], 1;" : : "r"(here(this)));
  }

  // One thread says this for each round, before or after the mail has come.
  __device__ void expect(uint32_t bytes) {
    COMMON_OPS_CLUSTER_ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" : : "r"(here(this)),
                           "r"(bytes));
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
  __device__ void store(unsigned block, uint2* shared, uint2 value) {
    COMMON_OPS_CLUSTER_ASM(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1, %2}, "
        "[%3];" : : "r"(in(block, shared)),
        "r"(value.x), "r"(value.y), "r"(in(block, this)));
  }
  __device__ void store(unsigned block, uint4* shared, uint4 value) {
    COMMON_OPS_CLUSTER_ASM(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 "
        "[%0], {%1, %2, %3, %4}, [%5];" : : "r"(in(block, shared)),
        "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w), "r"(in(block, this)));
  }

  __device__ void wait(unsigned round = 0) const {
    uint32_t full = 1;
    do {
      COMMON_OPS_CLUSTER_ASM(
          "{.reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%1], %2; "
          "selp.u32 %0, 1, 0, p;}" : "=r"(full) : "r"(here(this)),
          "r"(round % 2));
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

namespace common_ops::gpu {

// This loads the kernel, which is too slow for the plugin's init, and is legal during graph
// capture. Threads that race here set the same value, and a failure is tried again.
template <auto kKernel, cudaFuncAttribute kAttribute>
void set_attribute_once(const Device& device, int value) {
  static std::atomic<uint64_t> done_devices = 0;
  const uint64_t bit = device.index < 64 ? uint64_t{1} << device.index : 0;
  if (!device.has_hopper_features || (done_devices & bit) != 0) return;
  if (cudaFuncSetAttribute(kKernel, kAttribute, value) == cudaSuccess) done_devices |= bit;
}

template <class Arguments>
struct Plan {
  Grid grid;
  Arguments arguments;
};

// Launches `plan_for(size)` for the largest size, up to `wanted`, that has room. That depends on
// the stream: one of a green context has only a part of the GPU.
template <class Arguments, class PlanFor>
void launch_in_clusters(void (*kernel)(Arguments), int wanted, const Launch& launch,
                        PlanFor plan_for) {
  for (int size = min(wanted, launch.tuning().largest_cluster);; size /= 2) {
    const Plan<Arguments> plan = plan_for(size);
    if (size > 1) {
      cudaLaunchConfig_t config{dim3(size), plan.grid.block, size_t(plan.grid.shared_bytes),
                                static_cast<cudaStream_t>(launch.stream)};
      int largest = 0;
      if (cudaOccupancyMaxPotentialClusterSize(&largest, kernel, &config) != cudaSuccess) return;
      if (largest < size) continue;
    }
    launch_kernel(kernel, plan.grid, launch, plan.arguments);
    if (size == 1 || cudaPeekAtLastError() != cudaErrorInvalidClusterSize) return;
    cudaGetLastError();
  }
}

}  // namespace common_ops::gpu
