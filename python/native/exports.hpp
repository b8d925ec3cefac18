// The tensors that Python objects have lent to one call.
#pragma once

#include "tensor_type.hpp"

namespace archload::python {

class Exports {
 public:
  Exports() = default;
  Exports(const Exports&) = delete;
  Exports& operator=(const Exports&) = delete;
  ~Exports() {
    for (DLManagedTensorVersioned* shared : shared_) dlpack::release(shared);
  }

  // Fills in `tensor`, which is valid while this and the object live, and returns DLPack's flags.
  // `stream()` is asked only by producers that need it. Throws nb::python_error.
  template <class Stream>
  uint64_t borrow(nb::handle object, const TensorType& type, archload_tensor& tensor,
                  Stream stream) {
    if (type.lends) [[likely]] {
      if (type.api->dltensor_from_py_object_no_sync(object.ptr(),
                                                    reinterpret_cast<DLTensor*>(&tensor)) != 0)
        throw nb::python_error();
      return 0;
    }
    return type.api != nullptr ? share(object, type, tensor)
                               : from_capsule(object, type, tensor, stream());
  }

  nb::handle keep(nb::object object) { return kept_.emplace_back(std::move(object)); }

 private:
  uint64_t share(nb::handle object, const TensorType& type, archload_tensor& tensor);
  uint64_t from_capsule(nb::handle object, const TensorType& type, archload_tensor& tensor,
                        void* stream);

  std::vector<DLManagedTensorVersioned*> shared_;
  std::vector<nb::object> kept_;
};

[[noreturn]] void refuse(PyObject* kind, const char* reason);

}  // namespace archload::python
