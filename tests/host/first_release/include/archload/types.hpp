// Devices and element types, shared by applications and plugins.
#pragma once

#include <archload/types.h>

constexpr bool operator==(archload_device a, archload_device b) {
  return a.type == b.type && a.index == b.index;
}
constexpr bool operator!=(archload_device a, archload_device b) { return !(a == b); }

constexpr bool operator==(archload_dtype a, archload_dtype b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}
constexpr bool operator!=(archload_dtype a, archload_dtype b) { return !(a == b); }

namespace archload {

using Device = archload_device;
using DType = archload_dtype;

constexpr Device cpu() { return {ARCHLOAD_DEVICE_CPU, 0}; }
constexpr Device cuda(int index = 0) { return {ARCHLOAD_DEVICE_CUDA, index}; }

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
inline constexpr DType kBFloat16{ARCHLOAD_DTYPE_BFLOAT, 16, 1};
inline constexpr DType kFloat16{ARCHLOAD_DTYPE_FLOAT, 16, 1};
inline constexpr DType kFloat32{ARCHLOAD_DTYPE_FLOAT, 32, 1};
inline constexpr DType kFloat64{ARCHLOAD_DTYPE_FLOAT, 64, 1};

struct NamedDType {
  DType dtype;
  const char* name;
  const char* short_name;  // as example inputs spell it
};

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
    {kBFloat16, "bfloat16", "bf16"},
    {kFloat16, "float16", "f16"},
    {kFloat32, "float32", "f32"},
    {kFloat64, "float64", "f64"},
};

constexpr const char* dtype_name(DType dtype) {
  for (const NamedDType& known : kNamedDTypes) {
    if (known.dtype == dtype) return known.name;
  }
  return "an unknown dtype";
}

constexpr int64_t dtype_bytes(DType dtype) { return (dtype.bits * dtype.lanes + 7) / 8; }

// DTypeOf<T>::value is the dtype of a C++ element type. Specialise it for your own.
template <class T>
struct DTypeOf;
template <class T>
struct DTypeOf<const T> : DTypeOf<T> {};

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
