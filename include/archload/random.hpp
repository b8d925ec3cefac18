// Random numbers for an op that is declared with ARCHLOAD_RANDOM, the same on the CPU and a GPU.
#pragma once

#include <archload/plugin_args.hpp>

#ifdef __CUDACC__
#define ARCHLOAD_ANYWHERE_ __host__ __device__
#else
#define ARCHLOAD_ANYWHERE_
#endif

namespace archload {

// Pass it to a kernel by value. A number depends only on the seed and its index, so a backward op
// gets the same ones again. The seed is read where it lies, as a CUDA graph's replay changes it.
class Random {
 public:
  explicit Random(const Tensor& seed) : seed_(seed.data<int64_t>()) { seed.require_shape({1}); }

  // SplitMix64, started from the scrambled seed.
  ARCHLOAD_ANYWHERE_ uint64_t bits(uint64_t index) const {
    return scramble(scramble(static_cast<uint64_t>(*seed_)) + (index + 1) * 0x9e3779b97f4a7c15);
  }

  // At least 0, and less than 1.
  ARCHLOAD_ANYWHERE_ float uniform(uint64_t index) const {
    return static_cast<float>(bits(index) >> 40) / 16777216.0f;
  }

 private:
  ARCHLOAD_ANYWHERE_ static uint64_t scramble(uint64_t word) {
    word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
    word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
    return word ^ (word >> 31);
  }

  const int64_t* seed_;
};

}  // namespace archload
