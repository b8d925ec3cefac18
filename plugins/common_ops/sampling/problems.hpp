// From logits or probabilities to the tokens that stay, and to the one that is drawn.
#pragma once

#include "base/devices.hpp"
#include "base/numbers.hpp"

namespace common_ops {

// Top-k and top-p differ only in what an entry weighs against the limit: one, or its own value.
struct RenormProblem {
  Dtype dtype{};
  bool by_mass = false;
  RowShape shape;
  Rows out;
  Rows probs;
  PerRow limit;
};

struct SampleProblem {
  Dtype dtype{};
  RowShape shape;
  Rows logits;
  Rows bitmask;  // null data: every token is allowed
  Rows out;
  PerRow temperature;
  PerRow top_k;
  PerRow top_p;
  PerRow min_p;
  PerRow seeds;
  PerRow positions;
  bool top_k_first = false;  // top-p is then a share of what top-k leaves
};

struct MaskProblem {
  Dtype dtype{};
  RowShape shape;  // a row for each index
  Rows logits;
  Rows bitmask;
  PerRow indices;    // null data: every row
  int64_t rows = 0;  // that both tensors have
};

// MurmurHash3_x86_32 of a seed, a position and a column. The first two are hashed once for a row.
class ColumnHash {
 public:
  COMMON_OPS_INLINE ColumnHash(uint64_t seed, uint32_t position)
      : state_(absorb(
            absorb(absorb(0, static_cast<uint32_t>(seed)), static_cast<uint32_t>(seed >> 32)),
            position)) {}

  COMMON_OPS_INLINE uint32_t operator()(uint32_t column) const {
    const uint32_t hash = high_half(column);
    return hash ^ (hash >> 16);
  }

  // Only its high 16 bits are the hash's.
  COMMON_OPS_INLINE uint32_t high_half(uint32_t column) const {
    constexpr uint32_t kBytes = 16;
    uint32_t hash = absorb(state_, column);
    hash = (hash ^ (hash >> 16) ^ kBytes) * 0x85ebca6bU;
    return (hash ^ (hash >> 13)) * 0xc2b2ae35U;
  }

 private:
  static COMMON_OPS_INLINE uint32_t rotated(uint32_t word, int bits) {
#ifdef __CUDA_ARCH__
    return __funnelshift_l(word, word, bits);  // nvcc misses the rotation of a product
#else
    return (word << bits) | (word >> (32 - bits));
#endif
  }
  static COMMON_OPS_INLINE uint32_t absorb(uint32_t state, uint32_t word) {
    return rotated(state ^ (rotated(word * 0xcc9e2d51U, 15) * 0x1b873593U), 13) * 5 + 0xe6546b64U;
  }

  uint32_t state_;
};

namespace cpu {
void run(const RenormProblem& problem, ThisThread);
void run(const SampleProblem& problem, ThisThread);
void run(const MaskProblem& problem, ThisThread);
}  // namespace cpu

namespace gpu {
void run(const RenormProblem& problem, const Launch& launch);
void run(const SampleProblem& problem, const Launch& launch);
void run(const MaskProblem& problem, const Launch& launch);
}  // namespace gpu

}  // namespace common_ops
