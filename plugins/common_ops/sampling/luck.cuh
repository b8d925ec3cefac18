// Where the best scores can be. A score is dear, so the survey only bounds each chunk's, and the
// few chunks that might hold the best are read again.
#pragma once

#include "sampling/rule.cuh"
#include "sampling/survey.cuh"

namespace common_ops::gpu::sampling {

// For each of a thread's chunks, the most by which noise lifts a score over the gap of the chunk's
// largest logit.
class Luck {
 public:
  __device__ Luck(const Settings& settings, float temperature)
      : hash_(settings.seed, settings.position),
        exponent_(fminf(coldness_of(temperature) * kLog2E, kFloatMax)),
        logit_per_bit_(temperature / kLog2E) {}

  // Since -log(u) is at least 1 - u, the noise is at most -log(1 - u). This counts in bits.
  template <class Batch>
  __device__ void add(const Batch& batch, float largest, uint32_t chunk) {
    float lift = 0;
    batch.for_each_near(-kFloatMax, [&](float logit, uint32_t column) {
      lift = fmaxf(lift, fmaf(logit - largest, exponent_, -rough_log2(least_rest(column))));
    });
    // A rest of 0 says too little of a score for a guess.
    if (lift < INFINITY) reach_ = fmaxf(reach_, fmaf(lift, logit_per_bit_, largest));
    const uint64_t steps = uint32_t(fminf(lift / kStep, 15));
    const uint64_t before = steps_of(chunk);
    if (steps > before) steps_ += (steps - before) << (4 * chunk);
  }

  // With room for the rounding of both this and the score.
  __device__ float lift_of(uint32_t chunk) const {
    return (steps_of(chunk) + 1) * (kStep / kLog2E) + 0.01F;
  }

  __device__ float reach() const { return reach_; }

 private:
  static constexpr float kMostLift = 32;
  static constexpr float kStep = kMostLift / 16;
  static_assert(kMostChunks <= 16);

  static __device__ float rough_log2(float x) {
    asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
  // 1 - u, less up to 2^-15. Putting u into a float's fraction is quicker than converting it.
  __device__ float least_rest(uint32_t column) const {
    return __saturatef((2 - 0x1p-16F) - float_from(bits_of(1) + (hash_.high_half(column) >> 9)));
  }
  __device__ uint32_t steps_of(uint32_t chunk) const { return steps_ >> (4 * chunk) & 15; }

  ColumnHash hash_;
  float exponent_;
  float logit_per_bit_;
  float reach_ = -kFloatMax;
  uint64_t steps_ = 0;  // four bits for each chunk
};

}  // namespace common_ops::gpu::sampling
