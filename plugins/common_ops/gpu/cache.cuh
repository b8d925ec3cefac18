// Asking the L2 cache for data early, and telling it how long to keep them.
#pragma once

#include <cstdint>

#include "base/devices.hpp"

namespace common_ops::gpu {

// It reads no value, so it is safe before the wait of a dependent launch: what an earlier kernel
// writes later still lands in the cache.
__device__ inline void prefetch(const void* address) {
#if __CUDA_ARCH__ >= 900
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
#endif
}

class CacheHint {
 public:
  // For inputs that nothing reads again, in a launch that reads so many packs. This gains up to 20%
  // on a fresh input that fits the cache. It costs 6% on a larger one, and more on a tiny one.
  static CacheHint for_last_use(int64_t packs, const Launch& launch) {
    const Tuning& tuning = launch.tuning();
    const bool gains = !tuning.is_tiny(packs) && packs <= tuning.most_passing_packs;
    return CacheHint(gains ? kEvictFirst : kUnchanged);
  }

  // In a decode step, the matrices that stream through would push these few bytes out between one
  // layer and the next.
  static CacheHint for_every_layer(int64_t packs, const Launch& launch) {
    return CacheHint(packs <= launch.tuning().most_lasting_packs ? kEvictLast : kUnchanged);
  }

#if __CUDA_ARCH__ == 900
  __device__ uint32_t load(const uint32_t* address) const {
    uint32_t word;
    asm volatile("ld.global.L2::cache_hint.u32 %0, [%1], %2;"
                 : "=r"(word)
                 : "l"(__cvta_generic_to_global(address)), "l"(policy_)
                 : "memory");
    return word;
  }
  __device__ uint2 load(const uint2* address) const {
    uint2 words;
    asm volatile("ld.global.L2::cache_hint.v2.u32 {%0, %1}, [%2], %3;"
                 : "=r"(words.x), "=r"(words.y)
                 : "l"(__cvta_generic_to_global(address)), "l"(policy_)
                 : "memory");
    return words;
  }
  __device__ uint4 load(const uint4* address) const {
    uint4 words;
    asm volatile("ld.global.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "l"(__cvta_generic_to_global(address)), "l"(policy_)
                 : "memory");
    return words;
  }
  __device__ uint2 load_index(const uint32_t* address, uint32_t wide) const {
    uint2 words{};
    asm volatile(
        "{.reg .pred p; setp.ne.u32 p, %4, 0; ld.global.L2::cache_hint.u32 %0, [%2], %3; "
        "@p ld.global.L2::cache_hint.u32 %1, [%2 + 4], %3;}"
        : "=r"(words.x), "+r"(words.y)
        : "l"(__cvta_generic_to_global(address)), "l"(policy_), "r"(wide)
        : "memory");
    return words;
  }
  __device__ void store(void* address, const uint32_t (&words)[4]) const {
    asm volatile("st.global.L2::cache_hint.v4.u32 [%0], {%1, %2, %3, %4}, %5;" ::"l"(
                     __cvta_generic_to_global(address)),
                 "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "l"(policy_)
                 : "memory");
  }
#else
  template <class Vector>
  __device__ Vector load(const Vector* address) const {
    return *address;
  }
  // The compiler would put an ordinary load off until it knows that the index is needed.
  __device__ uint2 load_index(const uint32_t* address, uint32_t wide) const {
    return {__ldca(address), wide != 0 ? __ldca(address + 1) : 0};
  }
  __device__ void store(void* address, const uint32_t (&words)[4]) const {
    *static_cast<uint4*>(address) = {words[0], words[1], words[2], words[3]};
  }
#endif

 private:
  // What createpolicy makes on Hopper, in five instructions for each that a kernel would wait for.
  static constexpr uint64_t kEvictFirst = uint64_t{0x12f} << 52;
  static constexpr uint64_t kEvictLast = uint64_t{0x14f} << 52;
  static constexpr uint64_t kUnchanged = uint64_t{0x10f} << 52;

  explicit CacheHint(uint64_t policy) : policy_(policy) {}

  uint64_t policy_;
};

}  // namespace common_ops::gpu
