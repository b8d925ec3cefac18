// How tensors of one Python type reach an op. Worked out once for each type.
#pragma once

#include <forward_list>
#include <optional>
#include <vector>

#include "bindings.hpp"
#include "dlpack.hpp"
#include "torch_getters.hpp"

namespace archload::python {

// Makes tensors of one dtype on one device: `make(shape, strides, dtype_object)`.
struct Maker {
  DType dtype;
  Device device;
  nb::object make;
  nb::object dtype_object;
  // The latest output's, as the next one usually has the same.
  std::vector<int64_t> sizes{};
  std::vector<int64_t> steps{};
  nb::object shape{};
  nb::object strides{};
};

struct TensorType {
  nb::object type;       // held, so that its address is never reused
  nb::object framework;  // an archload._frameworks.Framework
  const DLPackExchangeAPI* api = nullptr;
  bool lends = false;  // a lent tensor has no read-only flag, so few frameworks may lend
  bool immutable = false;
  bool is_torch = false;
  bool is_stand_in = false;         // a fake or wrapper tensor, whose data pointer means nothing
  bool has_torch_function = false;  // a subclass that wants to see each op
  std::optional<TorchGetters> torch_getters{};
  mutable std::forward_list<Maker> makers{};
};

// Null if the object is not a tensor. Needs the GIL.
const TensorType* tensor_type_of(nb::handle object);

}  // namespace archload::python
