// Launch rules for any GPU.
#pragma once

#include <cstdint>

namespace common_ops::variant {

__device__ inline void prefetch(const void*) {}
constexpr int kPrefetchThreadsPerSm = 0;

constexpr int kMinNormPacks = 4;
constexpr int kMaxNormPacks = 4;
constexpr int kNarrowNormBlock = 128;

inline int norm_packs(int64_t, int64_t, bool, int) { return 4; }

inline int flat_block(int64_t, int) { return 256; }

constexpr bool kEveryRotaryWidth = false;

constexpr int kRenormCopies = 4;
constexpr int kMaxRenormCluster = 8;

inline int renorm_cluster(int64_t, int64_t width, int) {
  int cluster = 1;
  while (cluster < 8 && width > cluster * 4096) cluster *= 2;
  return cluster;
}

inline int renorm_block(int64_t, int64_t, int) { return 512; }

}  // namespace common_ops::variant
