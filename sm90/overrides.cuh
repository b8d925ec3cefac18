// Fast math, and launch rules measured on an H100. gpu/variant.cuh says what each name means.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cache_hint.cuh"
#include "fast_math.cuh"

namespace common_ops::variant {

// A hint that reads no value, into the cache that all multiprocessors share. So it is safe before
// the wait of a dependent launch: what an earlier kernel writes later still lands there.
__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}
// More would gain on inputs that are not in the cache, but costs 4% on those just written.
inline int64_t prefetched_packs(int64_t packs, int multiprocessors) {
  const int64_t each = packs / multiprocessors;
  if (each <= 64) return 0;
  return min(packs, multiprocessors * std::clamp<int64_t>(each / 2, 512, 2048));
}

// While everything fits in one wave, small blocks reach more multiprocessors. Beyond that the
// chip starts a block every 1.2 ns at best, so each has to move well over 4 kB.
inline bool is_one_wave(int64_t threads, int multiprocessors) {
  return threads <= multiprocessors * 512;
}

// A block holds its place until its slowest warp ends, so only threads that all take equally long
// get the largest. The smallest launches gain more from fewer blocks than from spreading.
inline int flat_block(int64_t threads, bool even, int multiprocessors) {
  if (even && threads <= multiprocessors * 32) return 256;
  if (is_one_wave(even ? threads / 2 : threads, multiprocessors)) return 128;
  if (!even) return 256;
  return threads > multiprocessors * 8192 ? 1024 : 512;
}

// With a few warps for each multiprocessor, the time is that of one thread's instructions, so
// packs are split among more threads.
constexpr int kTinySplit = 2;
inline bool is_tiny(int64_t packs, int multiprocessors) { return packs <= multiprocessors * 128; }

constexpr bool kHasExtraKernels = true;
inline bool is_light(int64_t packs, int multiprocessors) { return packs <= multiprocessors * 1536; }

bool try_run_norm(const NormProblem& problem, const gpu::Launch& launch);
bool try_run_heads(const HeadsProblem& problem, bool rounds_products, const gpu::Launch& launch);

inline int norm_packs(bool adds, bool quantizes, int64_t packs, bool aligned) {
  if (packs <= 32 && !quantizes && (adds || aligned)) return 1;
  // Four packs of two inputs take more registers than a thread has.
  if (adds) return 2;
  // Four keep several long rows on a multiprocessor, and share the cost of a ragged row's ends.
  return packs > 512 || !aligned ? 4 : 2;
}

inline int norm_block(int64_t threads, int packs_each, int multiprocessors) {
  if (is_one_wave(threads, multiprocessors)) return 128;
  return packs_each == 1 ? 512 : 256;
}

// A few rows spread as far as they can; for many,
// the exchanges between blocks cost more than they gain.
inline int renorm_slice(int64_t rows, int multiprocessors) {
  return rows * 8 <= multiprocessors ? 4096 : 16384;
}

// Summing masses takes more registers, and three blocks should still share a multiprocessor.
inline int renorm_block(int64_t blocks, int64_t slice, bool by_mass, int multiprocessors) {
  if (blocks <= multiprocessors) return 512;
  if (slice <= 8192) return 256;
  return by_mass ? 320 : 512;
}

constexpr int kLargestSampleCluster = 16;

}  // namespace common_ops::variant
