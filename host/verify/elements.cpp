#include "verify/elements.hpp"

#include <algorithm>
#include <archload/floats.hpp>
#include <cmath>
#include <limits>
#include <type_traits>

namespace archload::host {
namespace {

// A plugin can leave any byte in a bool, so those are read as bytes.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class T>
double read(const void* data, size_t index) {
  return static_cast<double>(static_cast<const Stored<T>*>(data)[index]);
}

template <class T>
void write(void* data, size_t index, double value) {
  if constexpr (std::is_integral_v<T>) {
    // The largest 64-bit integers round up as doubles, to a value that no longer fits.
    const double most = std::numeric_limits<T>::max();
    value = std::clamp<double>(value, std::numeric_limits<T>::min(),
                               sizeof(T) == 8 ? std::nextafter(most, 0) : most);
  }
  static_cast<T*>(data)[index] = static_cast<T>(value);
}

template <class... Types>
ElementCodec codec_among(DType dtype) {
  ElementCodec codec{};
  ((codec = dtype == DTypeOf<Types>::value ? ElementCodec{read<Types>, write<Types>} : codec), ...);
  return codec;
}

}  // namespace

DType stored_dtype(DType dtype) {
  if (dtype.code == ARCHLOAD_DTYPE_COMPLEX) {
    return {ARCHLOAD_DTYPE_FLOAT, static_cast<uint8_t>(dtype.bits / 2), 1};
  }
  return dtype.code > ARCHLOAD_DTYPE_FLOAT8_E4M3FN && dtype != kFloat8E5M2 ? kUInt8 : dtype;
}

ElementCodec codec_of(DType dtype) {
  return codec_among<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
                     Float8E4M3, Float8E5M2, BFloat16, Float16, float, double>(stored_dtype(dtype));
}

bool is_integral(DType dtype) {
  dtype = stored_dtype(dtype);
  return dtype.code == ARCHLOAD_DTYPE_INT || dtype.code == ARCHLOAD_DTYPE_UINT || dtype == kBool;
}

}  // namespace archload::host
