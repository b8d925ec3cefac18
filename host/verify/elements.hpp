// Tensor elements of any dtype, as doubles.
#pragma once

#include <archload/types.hpp>

namespace archload::host {

struct ElementCodec {
  double (*read)(const void* data, size_t index);
  void (*write)(void* data, size_t index, double value);
};

// `dtype` is one of kNamedDTypes.
ElementCodec codec_of(DType dtype);

bool is_integral(DType dtype);

}  // namespace archload::host
