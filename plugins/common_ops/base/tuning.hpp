// The launch rules. Their shape is the same on every GPU, and each architecture has a spec that
// gives their numbers. A pack is 16 bytes.
#pragma once

#include <algorithm>
#include <cstdint>

namespace common_ops::gpu {

// What a device says of itself.
struct Properties {
  int major = 0;
  int multiprocessors = 0;
  int resident_threads = 0;  // of a multiprocessor
  int cache_bytes = 0;       // of the L2 cache
};

struct Tuning {
  int64_t multiprocessors = 0;
  int resident_threads = 0;
  int largest_cluster = 1;
  int64_t most_prefetched_packs = 0;  // for each multiprocessor
  // The most that a launch marks to leave the L2 cache first, and to stay in it longest.
  int64_t most_passing_packs = 0;
  int64_t most_lasting_packs = 0;

  // With a few warps for each multiprocessor, the time is that of one thread's instructions, so
  // packs are split among more threads.
  bool is_tiny(int64_t packs) const { return packs <= multiprocessors * 128; }

  // Whether the GPU has threads to spare, so that each should take little work.
  bool is_light(int64_t packs) const { return packs <= multiprocessors * resident_threads * 3 / 4; }

  // Until then, small blocks reach more multiprocessors. Beyond it, a GPU starts blocks too slowly
  // unless each moves well over 4 kB.
  bool is_one_wave(int64_t threads) const {
    return threads <= multiprocessors * resident_threads / 4;
  }

  // A block holds its place until its slowest warp ends, so only `even` threads, which all take
  // equally long, get the largest. The smallest launches gain more from fewer blocks.
  int flat_block(int64_t threads, bool even) const {
    if (even && threads <= multiprocessors * 32) return 256;
    if (is_one_wave(even ? threads / 2 : threads)) return 128;
    if (!even) return 256;
    const bool holds_two = resident_threads >= 2048;
    return holds_two && threads > multiprocessors * resident_threads * 4 ? 1024 : 512;
  }

  int norm_block(int64_t threads, int packs_each) const {
    if (is_one_wave(threads)) return 128;
    return packs_each == 1 ? 512 : 256;
  }

  // How many of the packs that it reads a launch asks for before its wait. More would gain on
  // inputs that are not in the cache, but cost on those just written.
  int64_t prefetched_packs(int64_t packs) const {
    const int64_t each = packs / multiprocessors;
    if (each <= 64) return 0;
    const int64_t wanted = std::clamp(each / 2, most_prefetched_packs / 4, most_prefetched_packs);
    return std::min(packs, multiprocessors * wanted);
  }

  // The entries that one block of a cluster takes. A few rows spread as far as they can; for many,
  // the exchanges between blocks cost more than they gain.
  int renorm_slice(int64_t rows) const { return rows * 8 <= multiprocessors ? 4096 : 16384; }

  // Summing masses takes more registers, and three blocks should still share a multiprocessor.
  int renorm_block(int64_t blocks, int64_t slice, bool by_mass) const {
    if (blocks <= multiprocessors) return 512;
    if (slice <= 8192) return 256;
    return by_mass ? 320 : 512;
  }
};

// Uses nothing that came with 9.0.
inline Tuning portable_spec(const Properties& gpu) {
  Tuning tuning;
  tuning.multiprocessors = gpu.multiprocessors;
  tuning.resident_threads = gpu.resident_threads;
  return tuning;
}

// Measured on an H100.
inline Tuning hopper_spec(const Properties& gpu) {
  Tuning tuning = portable_spec(gpu);
  const int cache_packs = gpu.cache_bytes / 16;
  tuning.largest_cluster = 16;
  tuning.most_prefetched_packs = gpu.resident_threads;
  tuning.most_passing_packs = cache_packs / 3;
  tuning.most_lasting_packs = cache_packs / 128;
  return tuning;
}

}  // namespace common_ops::gpu
