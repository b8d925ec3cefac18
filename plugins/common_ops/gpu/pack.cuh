// Element types, and the packs in which they travel between memory and registers. Conversions are
// PTX because CUDA's fp16, bf16 and fp8 headers would be parsed again for every architecture.
#pragma once

#include <type_traits>

#include "base/numbers.hpp"
#include "gpu/cache.cuh"
#include "gpu/math.cuh"

namespace common_ops::gpu {

struct Float16 {
  uint16_t bits;
};
struct Bfloat16 {
  uint16_t bits;
};
struct Float8 {
  uint8_t bits;
};

constexpr int kPackBytes = 16;
template <class T>
constexpr int kPackSize = kPackBytes / sizeof(T);

// Calls `function` with a value of the element type.
template <class Function>
void with_element_type(Dtype dtype, Function function) {
  if (dtype == Dtype::kFloat16) return function(Float16{});
  if (dtype == Dtype::kBfloat16) return function(Bfloat16{});
  function(float{});
}

// How elements share a 32-bit word: `get` reads one of them, `word` rounds and joins them all.
template <class T>
struct Format;

template <>
struct Format<float> {
  static __device__ float get(uint32_t word, int) { return __uint_as_float(word); }
  static __device__ uint32_t word(const float* values) { return __float_as_uint(values[0]); }
};

template <>
struct Format<Float16> {
  static __device__ float get(uint32_t word, int index) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<uint16_t>(word >> (16 * index))));
    return value;
  }
  static __device__ uint32_t word(const float* values) {
    uint32_t word;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(values[0]), "f"(values[1]));
#else
    asm("{.reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
        : "=r"(word)
        : "f"(values[0]), "f"(values[1]));
#endif
    return word;
  }
};

template <>
struct Format<Bfloat16> {
  static __device__ float get(uint32_t word, int index) {
    return __uint_as_float(index == 0 ? word << 16 : word & 0xffff0000U);
  }
  static __device__ uint32_t word(const float* values) {
#if __CUDA_ARCH__ >= 800
    uint32_t word;
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(values[0]), "f"(values[1]));
    return word;
#else
    return to_bfloat16(values[0]) | (uint32_t{to_bfloat16(values[1])} << 16);
#endif
  }
};

template <>
struct Format<Float8> {
  static __device__ uint32_t pair(float low, float high) {
#if __CUDA_ARCH__ >= 890
    uint16_t pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(low), "f"(high));
    return pair;
#else
    return to_float8(low) | (uint32_t{to_float8(high)} << 8);
#endif
  }
  static __device__ uint32_t word(const float* values) {
    return pair(values[0], values[1]) | (pair(values[2], values[3]) << 16);
  }
};

// kCount neighbouring elements, moved by a single access. Starts as zeros.
template <class T, int kCount = kPackSize<T>>
struct Pack {
  static constexpr int kBytes = kCount * sizeof(T);
  static constexpr int kPerWord = 4 / sizeof(T);
  static constexpr int kWords = (kBytes + 3) / 4;
  struct alignas(4 * kWords) Words {
    uint32_t at[kWords];
  };
  Words words{};

  __device__ float operator[](int i) const {
    return Format<T>::get(words.at[i / kPerWord], i % kPerWord);
  }

  static __device__ Pack rounded(const float (&values)[kCount]) {
    float padded[kWords * kPerWord] = {};
#pragma unroll
    for (int i = 0; i < kCount; ++i) padded[i] = values[i];
    Pack pack;
#pragma unroll
    for (int i = 0; i < kWords; ++i) pack.words.at[i] = Format<T>::word(padded + i * kPerWord);
    return pack;
  }

  template <bool kAligned = true>
  __device__ void load(const T* address) {
    if constexpr (kBytes < 4) {
      words.at[0] = *reinterpret_cast<const uint16_t*>(address);
    } else if constexpr (kAligned) {
      words = *reinterpret_cast<const Words*>(address);
    } else {
      // Half-way into a word this also reads the two bytes before, which are in the same
      // allocation. It never reads past the pack's end.
      const int skew = sizeof(T) == 2 ? reinterpret_cast<uintptr_t>(address) & 2 : 0;
      const auto* source =
          reinterpret_cast<const uint32_t*>(reinterpret_cast<const char*>(address) - skew);
      uint32_t read[kWords + 1];
#pragma unroll
      for (int i = 0; i < kWords; ++i) read[i] = source[i];
      read[kWords] = skew != 0 ? *reinterpret_cast<const uint16_t*>(source + kWords) : 0;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        words.at[i] = __funnelshift_r(read[i], read[i + 1], 8 * skew);
      }
    }
  }

  __device__ void load(const T* address, CacheHint hint) {
    if constexpr (kBytes < 4) {
      load(address);
    } else {
      using Vector =
          std::conditional_t<kWords == 1, uint32_t, std::conditional_t<kWords == 2, uint2, uint4>>;
      const Vector vector = hint.load(reinterpret_cast<const Vector*>(address));
      memcpy(&words, &vector, kBytes);
    }
  }

  // Several words go to global memory only, and as PTX, since the compiler sometimes splits them.
  __device__ void store(T* address) const {
    if constexpr (kBytes == 1) {
      address->bits = static_cast<uint8_t>(words.at[0]);
    } else if constexpr (kBytes == 2) {
      *reinterpret_cast<uint16_t*>(address) = static_cast<uint16_t>(words.at[0]);
    } else if constexpr (kBytes == 4) {
      *reinterpret_cast<Words*>(address) = words;
    } else if constexpr (kBytes == 8) {
      asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(address)),
                   "r"(words.at[0]), "r"(words.at[1])
                   : "memory");
    } else {
      static_assert(kBytes == kPackBytes);
      asm volatile(
          "st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(address)),
          "r"(words.at[0]), "r"(words.at[1]), "r"(words.at[2]), "r"(words.at[3])
          : "memory");
    }
  }
};

template <class T>
__device__ float load_float(const T* address) {
  Pack<T, 1> element;
  element.load(address);
  return element[0];
}

// For kernels whose time is not in their loads, which would gain nothing from a copy per type.
__device__ inline float load_float(const void* data, Dtype dtype, int64_t index) {
  if (dtype == Dtype::kFloat32) return static_cast<const float*>(data)[index];
  const uint32_t bits = static_cast<const uint16_t*>(data)[index];
  return dtype == Dtype::kFloat16 ? Format<Float16>::get(bits, 0) : Format<Bfloat16>::get(bits, 0);
}

__device__ inline float load_float(const Vector& vector, int64_t index) {
  return load_float(vector.data, vector.dtype, index);
}

__device__ inline float real_of(const PerRow& numbers, int64_t row) {
  if (numbers.data == nullptr) return numbers.real;
  return load_float(numbers.data, numbers.dtype, row * numbers.stride);
}

__device__ inline float rounded_to(Dtype dtype, float value) {
  if (dtype == Dtype::kFloat16) return Pack<Float16, 1>::rounded({value})[0];
  return dtype == Dtype::kBfloat16 ? Pack<Bfloat16, 1>::rounded({value})[0] : value;
}

__device__ inline void store_float(void* data, Dtype dtype, int64_t index, float value) {
  if (dtype == Dtype::kFloat16) {
    Pack<Float16, 1>::rounded({value}).store(static_cast<Float16*>(data) + index);
  } else if (dtype == Dtype::kBfloat16) {
    Pack<Bfloat16, 1>::rounded({value}).store(static_cast<Bfloat16*>(data) + index);
  } else {
    static_cast<float*>(data)[index] = value;
  }
}

// Reads kCount neighbours, a whole pack at a time if they fill one. They are aligned to that.
template <class T, int kCount, class... Hint>
__device__ void load_floats(const T* address, float (&values)[kCount], Hint... hint) {
  constexpr int kAtOnce = kCount < kPackSize<T> ? kCount : kPackSize<T>;
  Pack<T, kAtOnce> packs[kCount / kAtOnce];
#pragma unroll
  for (int i = 0; i < kCount / kAtOnce; ++i) packs[i].load(address + i * kAtOnce, hint...);
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = packs[i / kAtOnce][i % kAtOnce];
}

// A row cut at pack boundaries: `head` single elements, whole packs, then `tail` single elements.
template <class T, class Index>
struct RowParts {
  Index head;
  Index packs;
  Index tail;

  __device__ RowParts(const T* row, Index width) {
    head = (0 - reinterpret_cast<uintptr_t>(row)) % kPackBytes / sizeof(T);
    head = head < width ? head : width;
    packs = (width - head) / kPackSize<T>;
    tail = (width - head) % kPackSize<T>;
  }
  __device__ Index tail_start() const { return head + packs * kPackSize<T>; }
};

}  // namespace common_ops::gpu
