// Tensor elements of any dtype, as doubles.
#pragma once

#include <archload/types.hpp>

namespace archload::host {

struct ElementCodec {
  double (*read)(const void* data, size_t index);
  void (*write)(void* data, size_t index, double value);
};

// What the elements of one of kNamedDTypes are read as: a complex one as two real ones, and those
// that floats.hpp lacks as bytes.
DType stored_dtype(DType dtype);

ElementCodec codec_of(DType dtype);

bool is_integral(DType dtype);

}  // namespace archload::host
