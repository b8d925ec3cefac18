// Launch rules for Hopper.
#pragma once

#include <cstdint>

namespace common_ops::variant {

// A hint that reads no value, into the cache that all multiprocessors share. So it is safe before
// the wait of a dependent launch: what an earlier kernel writes later still lands there.
__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}
constexpr int kPrefetchThreadsPerSm = 2048;

constexpr int kMinNormPacks = 1;
constexpr int kMaxNormPacks = 4;
constexpr int kNarrowNormBlock = 128;

inline int norm_packs(int64_t rows, int64_t packs, bool, int multiprocessors) {
  return rows * packs <= int64_t{multiprocessors} * 512 ? 1 : 2;
}

inline int flat_block(int64_t, int) { return 256; }

constexpr bool kEveryRotaryWidth = true;

constexpr int kRenormCopies = 4;
constexpr int kMaxRenormCluster = 16;

inline int renorm_cluster(int64_t, int64_t width, int) {
  int cluster = 1;
  while (cluster < 8 && width > cluster * 4096) cluster *= 2;
  return cluster;
}

inline int renorm_block(int64_t, int64_t, int) { return 512; }

}  // namespace common_ops::variant
