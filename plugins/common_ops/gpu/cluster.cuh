// The blocks of a cluster, which can reach each other's shared memory. Before 9.0, and in a launch
// without clusters, a block is a cluster of one.
#pragma once

#include <cstdint>

namespace common_ops::gpu::cluster {

#if __CUDA_ARCH__ >= 900

__device__ inline unsigned size() { return __clusterSizeInBlocks(); }
__device__ inline unsigned rank() { return __clusterRelativeBlockRank(); }

// What a thread wrote before it arrived is visible to all that have waited.
__device__ inline void arrive() { __cluster_barrier_arrive(); }
__device__ inline void wait() { __cluster_barrier_wait(); }

__device__ inline uint32_t address_in(unsigned block, const void* shared) {
  uint32_t address = __cvta_generic_to_shared(shared);
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
  return address;
}

// These two act on the copy of a shared variable that `block` holds.
__device__ inline void add(unsigned block, uint32_t* shared, uint32_t value) {
  asm volatile("red.relaxed.cluster.shared::cluster.add.u32 [%0], %1;"
               :
               : "r"(address_in(block, shared)), "r"(value)
               : "memory");
}
__device__ inline void store(unsigned block, float* shared, float value) {
  asm volatile("st.shared::cluster.f32 [%0], %1;"
               :
               : "r"(address_in(block, shared)), "f"(value)
               : "memory");
}

#else

__device__ inline unsigned size() { return 1; }
__device__ inline unsigned rank() { return 0; }
__device__ inline void arrive() {}
__device__ inline void wait() { __syncthreads(); }
__device__ inline void add(unsigned, uint32_t* shared, uint32_t value) { *shared += value; }
__device__ inline void store(unsigned, float* shared, float value) { *shared = value; }

#endif

__device__ inline void sync() {
  arrive();
  wait();
}

}  // namespace common_ops::gpu::cluster
