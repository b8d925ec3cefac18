#include "cpu/rows.hpp"

#include <algorithm>
#include <archload/floats.hpp>

#ifdef COMMON_OPS_AVX
#include <immintrin.h>
#endif

namespace common_ops::cpu {
namespace {

using archload::BFloat16;
using archload::Float16;

template <class From, class To>
inline void convert(const From* from, size_t count, To* to) {
  for (size_t i = 0; i < count; ++i) to[i] = static_cast<To>(from[i]);
}

// GCC 12 does not make a loop into F16C's instructions by itself.
#ifdef COMMON_OPS_AVX
constexpr size_t kF16cLanes = 8;

__attribute__((target("f16c"))) void convert_by_f16c(const Float16* from, size_t count, float* to) {
  for (size_t i = 0; i < count; i += kF16cLanes) {
    _mm256_storeu_ps(to + i,
                     _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i))));
  }
}

__attribute__((target("f16c"))) void convert_by_f16c(const float* from, size_t count, Float16* to) {
  for (size_t i = 0; i < count; i += kF16cLanes) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i),
                     _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
  }
}
#endif

template <class From, class To>
inline void convert_halves(const From* from, size_t count, To* to) {
  size_t done = 0;
#ifdef COMMON_OPS_AVX
  if (__builtin_cpu_supports("avx2")) {  // which came after F16C
    done = count - count % kF16cLanes;
    convert_by_f16c(from, done, to);
  }
#endif
  convert(from + done, count - done, to + done);
}

int8_t to_int8(float value) {
  return static_cast<int8_t>(is_nan(value) ? 0 : std::rint(std::clamp(value, -127.0F, 127.0F)));
}

COMMON_OPS_VECTORIZED void widen(const void* from, Dtype dtype, size_t count, float* to) {
  if (dtype == Dtype::kFloat16) convert_halves(static_cast<const Float16*>(from), count, to);
  if (dtype == Dtype::kBfloat16) convert(static_cast<const BFloat16*>(from), count, to);
  if (dtype == Dtype::kFloat32) convert(static_cast<const float*>(from), count, to);
}

COMMON_OPS_VECTORIZED void narrow(const float* from, size_t count, void* to, Dtype dtype) {
  if (dtype == Dtype::kFloat16) convert_halves(from, count, static_cast<Float16*>(to));
  if (dtype == Dtype::kBfloat16) convert(from, count, static_cast<BFloat16*>(to));
  if (dtype == Dtype::kFloat32) convert(from, count, static_cast<float*>(to));
  for (size_t i = 0; dtype == Dtype::kFloat8 && i < count; ++i) {
    static_cast<uint8_t*>(to)[i] = to_float8(from[i]);
  }
  for (size_t i = 0; dtype == Dtype::kInt8 && i < count; ++i) {
    static_cast<int8_t*>(to)[i] = to_int8(from[i]);
  }
}

}  // namespace

void Row::read(Values& values) const { widen(data_, dtype_, values.size(), values.data()); }

void Row::write(const Values& values) const { narrow(values.data(), values.size(), data_, dtype_); }

void round_to(Dtype dtype, Values& values) {
  if (dtype == Dtype::kFloat32) return;
  constexpr size_t kAtOnce = 512;
  Float16 halves[kAtOnce];
  BFloat16 brains[kAtOnce];
  void* narrowed = dtype == Dtype::kFloat16 ? static_cast<void*>(halves) : brains;
  for (size_t done = 0; done < values.size(); done += kAtOnce) {
    const size_t count = std::min(kAtOnce, values.size() - done);
    narrow(&values[done], count, narrowed, dtype);
    widen(narrowed, dtype, count, &values[done]);
  }
}

}  // namespace common_ops::cpu
