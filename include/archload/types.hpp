// Devices and element types, shared by applications and plugins.
#pragma once

#include <archload/types.h>

// CUDA's own, whose headers are slow to compile.
// NOLINTBEGIN(bugprone-reserved-identifier)
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
struct __nv_fp8_e8m0;
struct __nv_fp4x2_e2m1;
// NOLINTEND(bugprone-reserved-identifier)

constexpr bool operator==(archload_device a, archload_device b) {
  return a.type == b.type && a.index == b.index;
}
constexpr bool operator!=(archload_device a, archload_device b) { return !(a == b); }

constexpr bool operator==(archload_dtype a, archload_dtype b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}
constexpr bool operator!=(archload_dtype a, archload_dtype b) { return !(a == b); }

namespace archload {

// The C structs, under C++ names.
using Device = archload_device;
using DType = archload_dtype;

// The CPU, which also has pinned memory.
constexpr Device cpu() { return {ARCHLOAD_DEVICE_CPU, 0}; }
// A GPU by CUDA's number for it.
constexpr Device cuda(int index = 0) { return {ARCHLOAD_DEVICE_CUDA, index}; }

// The usual dtypes.
inline constexpr DType kBool{ARCHLOAD_DTYPE_BOOL, 8, 1};
inline constexpr DType kInt8{ARCHLOAD_DTYPE_INT, 8, 1};
inline constexpr DType kInt16{ARCHLOAD_DTYPE_INT, 16, 1};
inline constexpr DType kInt32{ARCHLOAD_DTYPE_INT, 32, 1};
inline constexpr DType kInt64{ARCHLOAD_DTYPE_INT, 64, 1};
inline constexpr DType kUInt8{ARCHLOAD_DTYPE_UINT, 8, 1};
inline constexpr DType kUInt16{ARCHLOAD_DTYPE_UINT, 16, 1};
inline constexpr DType kUInt32{ARCHLOAD_DTYPE_UINT, 32, 1};
inline constexpr DType kUInt64{ARCHLOAD_DTYPE_UINT, 64, 1};
inline constexpr DType kFloat8E4M3{ARCHLOAD_DTYPE_FLOAT8_E4M3FN, 8, 1};
inline constexpr DType kFloat8E5M2{ARCHLOAD_DTYPE_FLOAT8_E5M2, 8, 1};
inline constexpr DType kFloat8E8M0{ARCHLOAD_DTYPE_FLOAT8_E8M0FNU, 8, 1};
inline constexpr DType kFloat4E2M1x2{ARCHLOAD_DTYPE_FLOAT4_E2M1FN, 4, 2};  // two values in a byte
inline constexpr DType kBFloat16{ARCHLOAD_DTYPE_BFLOAT, 16, 1};
inline constexpr DType kFloat16{ARCHLOAD_DTYPE_FLOAT, 16, 1};
inline constexpr DType kFloat32{ARCHLOAD_DTYPE_FLOAT, 32, 1};
inline constexpr DType kFloat64{ARCHLOAD_DTYPE_FLOAT, 64, 1};

// A dtype with its names.
struct NamedDType {
  DType dtype;
  const char* name;
  const char* short_name;  // as example inputs spell it
};

// Every dtype that declarations and examples can name.
inline constexpr NamedDType kNamedDTypes[] = {
    {kBool, "bool", "bool"},
    {kInt8, "int8", "i8"},
    {kInt16, "int16", "i16"},
    {kInt32, "int32", "i32"},
    {kInt64, "int64", "i64"},
    {kUInt8, "uint8", "u8"},
    {kUInt16, "uint16", "u16"},
    {kUInt32, "uint32", "u32"},
    {kUInt64, "uint64", "u64"},
    {kFloat8E4M3, "float8_e4m3fn", "e4m3"},
    {kFloat8E5M2, "float8_e5m2", "e5m2"},
    {kFloat8E8M0, "float8_e8m0fnu", "e8m0"},
    {kFloat4E2M1x2, "float4_e2m1fn_x2", "e2m1x2"},
    {{ARCHLOAD_DTYPE_FLOAT8_E4M3FNUZ, 8, 1}, "float8_e4m3fnuz", "e4m3fnuz"},
    {{ARCHLOAD_DTYPE_FLOAT8_E5M2FNUZ, 8, 1}, "float8_e5m2fnuz", "e5m2fnuz"},
    {kBFloat16, "bfloat16", "bf16"},
    {kFloat16, "float16", "f16"},
    {kFloat32, "float32", "f32"},
    {kFloat64, "float64", "f64"},
    {{ARCHLOAD_DTYPE_COMPLEX, 32, 1}, "complex32", "c32"},
    {{ARCHLOAD_DTYPE_COMPLEX, 64, 1}, "complex64", "c64"},
    {{ARCHLOAD_DTYPE_COMPLEX, 128, 1}, "complex128", "c128"},
};

// PyTorch's name for it, such as "bfloat16".
constexpr const char* dtype_name(DType dtype) {
  for (const NamedDType& known : kNamedDTypes) {
    if (known.dtype == dtype) return known.name;
  }
  return "an unknown dtype";
}

// The size of one element.
constexpr int64_t dtype_bytes(DType dtype) { return (dtype.bits * dtype.lanes + 7) / 8; }

namespace detail {

template <const DType& kDType>
struct HasDType {
  static constexpr DType value = kDType;
};

// A base of DTypeOf, so that an author's own DTypeOf<__half> is no redefinition.
template <class T>
struct CudaDType {};
template <>
struct CudaDType<__half> : HasDType<kFloat16> {};
template <>
struct CudaDType<__nv_bfloat16> : HasDType<kBFloat16> {};
template <>
struct CudaDType<__nv_fp8_e4m3> : HasDType<kFloat8E4M3> {};
template <>
struct CudaDType<__nv_fp8_e5m2> : HasDType<kFloat8E5M2> {};
template <>
struct CudaDType<__nv_fp8_e8m0> : HasDType<kFloat8E8M0> {};
template <>
struct CudaDType<__nv_fp4x2_e2m1> : HasDType<kFloat4E2M1x2> {};

}  // namespace detail

// DTypeOf<T>::value is the dtype of a C++ element type. Specialise it for your own.
template <class T>
struct DTypeOf : detail::CudaDType<T> {};
template <class T>
struct DTypeOf<const T> : DTypeOf<T> {};

// Specialises DTypeOf. It stands in the namespace archload.
#define ARCHLOAD_DTYPE_OF(type, dtype)    \
  template <>                             \
  struct DTypeOf<type> {                  \
    static constexpr DType value = dtype; \
  }
ARCHLOAD_DTYPE_OF(bool, kBool);
ARCHLOAD_DTYPE_OF(int8_t, kInt8);
ARCHLOAD_DTYPE_OF(int16_t, kInt16);
ARCHLOAD_DTYPE_OF(int32_t, kInt32);
ARCHLOAD_DTYPE_OF(int64_t, kInt64);
ARCHLOAD_DTYPE_OF(uint8_t, kUInt8);
ARCHLOAD_DTYPE_OF(uint16_t, kUInt16);
ARCHLOAD_DTYPE_OF(uint32_t, kUInt32);
ARCHLOAD_DTYPE_OF(uint64_t, kUInt64);
ARCHLOAD_DTYPE_OF(float, kFloat32);
ARCHLOAD_DTYPE_OF(double, kFloat64);

}  // namespace archload
