// All that a variant may change, with the defaults: precise math, and middling launch rules that
// need no extra kernels, since each is compiled for every architecture.
//
// A variant's folder overrides any of these by defining the same name in common_ops::variant, in
// its overrides.cuh. A pack is 16 bytes.
#pragma once

#include "base/devices.hpp"
#include "base/rows.hpp"

namespace common_ops {
struct HeadsProblem;
struct NormProblem;
}  // namespace common_ops

namespace common_ops::variant {
namespace defaults {

// CUDA's library functions, IEEE division and square root, and subnormal numbers.
__device__ inline float rsqrt(float x) { return 1 / sqrtf(x); }
__device__ inline float exp(float x) { return expf(x); }
__device__ inline float log1p(float x) { return log1pf(x); }
__device__ inline float divide(float a, float b) { return a / b; }
__device__ inline float times_sigmoid(float x, float logit) { return x / (1 + expf(-logit)); }
__device__ inline float tanh(float x) { return tanhf(x); }
__device__ inline float normal_cdf(float x) { return 0.5F * erfcf(x * -0.70710678118654752F); }
__device__ inline float log(float x) { return logf(x); }

// Asks for data before the wait of a dependent launch, for so many of the `packs` that it reads.
__device__ inline void prefetch(const void*) {}
inline int64_t prefetched_packs(int64_t /*packs*/, int /*multiprocessors*/) { return 0; }

// How long data should stay in the cache that all multiprocessors share.
struct CacheHint {
  // For inputs that nothing reads again, and for those that every layer of a model reads, in a
  // launch that reads so many packs.
  static CacheHint for_last_use(int64_t /*packs*/, int /*multiprocessors*/) { return {}; }
  static CacheHint for_every_layer(int64_t /*packs*/, int /*multiprocessors*/) { return {}; }

  template <class Vector>
  __device__ Vector load(const Vector* address) const {
    return *address;
  }
  // The compiler would put an ordinary load off until it knows that the index is needed.
  __device__ uint2 load_index(const uint32_t* address, uint32_t wide) const {
    return {__ldca(address), wide != 0 ? __ldca(address + 1) : 0};
  }
};

// The block for a flat grid. `even` says that all threads take equally long.
inline int flat_block(int64_t /*threads*/, bool /*even*/, int /*multiprocessors*/) { return 256; }

// In a tiny launch, each pack is split among this many threads.
constexpr int kTinySplit = 1;
inline bool is_tiny(int64_t /*packs*/, int /*multiprocessors*/) { return false; }

// Whether to build extra kernels for the usual layouts and settings, and when to run those that
// give a thread less work.
constexpr bool kHasExtraKernels = false;
inline bool is_light(int64_t /*packs*/, int /*multiprocessors*/) { return false; }

// A variant's own kernels. These return false, having done nothing, if none fits.
inline bool try_run_norm(const NormProblem&, const gpu::Launch&) { return false; }
inline bool try_run_heads(const HeadsProblem&, bool /*rounds_products*/, const gpu::Launch&) {
  return false;
}

// Packs for each thread, in a row of `packs`.
inline int norm_packs(bool adds, bool /*quantizes*/, int64_t packs, bool aligned) {
  return !adds && (packs > 512 || !aligned) ? 4 : 2;
}
inline int norm_block(int64_t /*threads*/, int /*packs_each*/, int /*multiprocessors*/) {
  return 256;
}

// The entries that one block of a cluster takes, and its threads.
inline int renorm_slice(int64_t /*rows*/, int /*multiprocessors*/) { return 16384; }
inline int renorm_block(int64_t /*blocks*/, int64_t /*slice*/, bool by_mass,
                        int /*multiprocessors*/) {
  return by_mass ? 320 : 512;
}

// The most blocks that share a row in `sample`. Over 8 is not portable.
constexpr int kLargestSampleCluster = 8;

}  // namespace defaults

// `variant::name` comes to look here only if there is no override.
using namespace defaults;

}  // namespace common_ops::variant

#if __has_include("overrides.cuh")
#include "overrides.cuh"
#endif
