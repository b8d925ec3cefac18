// How tensors of one Python type reach an op. Worked out once for each type.
#pragma once

#include "bindings.hpp"
#include "dlpack.hpp"

namespace archload::python {

struct TensorType {
  nb::object type;       // held, so that its address is never reused
  nb::object framework;  // an archload._frameworks.Framework
  const dlpack::ExchangeApi* api = nullptr;
  bool lends = false;  // a lent tensor has no read-only flag, so few frameworks may lend
  bool immutable = false;
  bool has_lazy_views = false;
};

// Null if the object is not a tensor. Needs the GIL.
const TensorType* tensor_type_of(nb::handle object);

}  // namespace archload::python
