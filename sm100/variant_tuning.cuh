// Launch rules for any GPU: middling choices, and no extra kernels, since each is compiled for
// every architecture. sm90/variant_tuning.cuh explains the settings.
#pragma once

#include "run.hpp"

namespace common_ops::variant {

__device__ inline void prefetch(const void*) {}
constexpr int kPrefetchPacksPerSm = 0;

inline int flat_block(int64_t, bool, int) { return 256; }

constexpr int kTinySplit = 1;
inline bool is_tiny(int64_t, int) { return false; }

inline int norm_packs(NormSteps steps, int64_t packs, bool aligned) {
  const bool has_one_input = steps == NormSteps::kNorm || steps == NormSteps::kQuantize;
  return has_one_input && (packs > 512 || !aligned) ? 4 : 2;
}
inline int norm_block(int64_t, int, int) { return 256; }

inline int renorm_slice(int64_t, int) { return 16384; }
inline int renorm_block(int64_t, int64_t, bool by_mass, int) { return by_mass ? 320 : 512; }

}  // namespace common_ops::variant
