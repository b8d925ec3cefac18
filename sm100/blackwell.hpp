// The spec for capability 10.0 and later. It follows from NVIDIA's documented limits and the
// device's properties, and has not been measured.
#pragma once

#include "base/tuning.hpp"

namespace common_ops::gpu {

// It marks nothing in the L2 cache: gpu/cache.cuh knows the policies' bits for Hopper alone.
inline Tuning blackwell_spec(const Properties& gpu) {
  Tuning tuning = portable_spec(gpu);
  // Eight blocks are portable, and NVIDIA's tuning guide allows 16 on the data-centre GPUs.
  tuning.largest_cluster = gpu.major == 10 ? 16 : 8;
  // A pack for each thread that can be waiting, as on Hopper, if a quarter of the cache holds them.
  tuning.most_prefetched_packs =
      std::min(gpu.resident_threads, gpu.cache_bytes / 4 / 16 / gpu.multiprocessors);
  return tuning;
}

}  // namespace common_ops::gpu
