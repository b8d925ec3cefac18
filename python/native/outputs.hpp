// The tensors that one call returns, from the framework of its arguments.
#pragma once

#include <optional>

#include "arguments.hpp"

namespace archload::python {

class Outputs {
 public:
  Outputs(Arguments& arguments, std::optional<void*> named_stream)
      : arguments_(arguments), named_stream_(named_stream) {}
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;
  ~Outputs() {
    for (size_t index = 0; index < made_count_; ++index) Py_XDECREF(made_[index]);
  }

  // The host's callback, with an Outputs as its context. Called without the GIL.
  static archload_status allocate(void* context, uint32_t index, archload_tensor* tensor) noexcept;

  // Null unless that output was allocated.
  nb::handle allocated(size_t index) const { return index < made_count_ ? made_[index] : nullptr; }

  // What the framework raised, if `allocate` failed.
  nb::handle failure() const { return failure_; }

 private:
  void* make(uint32_t index, const archload_tensor& wanted);
  Maker& maker_for(const archload_tensor& wanted);

  Arguments& arguments_;
  std::optional<void*> named_stream_;
  std::optional<Maker> single_use_maker_;
  Exports exports_;
  nb::object failure_;
  size_t made_count_ = 0;              // one past the highest
  PyObject* made_[ARCHLOAD_MAX_ARGS];  // left uninitialised, as every call has one of these
};

}  // namespace archload::python
