// Calls the functions of PyTorch that archload._torch_getters has found.
#pragma once

#include "bindings.hpp"

namespace archload::python {

class TorchGetters {
 public:
  explicit TorchGetters(nb::handle found)
      : tensor_at_(nb::cast<size_t>(found.attr("tensor_at"))),
        is_neg_(reinterpret_cast<Flag*>(to_pointer(found.attr("is_neg")))),
        is_conj_(reinterpret_cast<Flag*>(to_pointer(found.attr("is_conj")))),
        storage_offset_(reinterpret_cast<Number*>(to_pointer(found.attr("storage_offset")))),
        describe_(reinterpret_cast<Describe*>(to_pointer(found.attr("describe")))) {}

  // What the exchange API's `lend` does in the end, without the reference counts that are most of
  // its cost. False leaves the tensor to `lend`, which raises what is wrong.
  bool describe(nb::handle object, archload_tensor& tensor) const {
    if (describe_ == nullptr) return false;
    try {
      describe_(tensor_in(object), &tensor);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  // False for a view that is negated or conjugated by a bit, which DLPack drops. Also false without
  // memory, as for a zero tensor, under functionalize or once the storage is freed: the address is
  // then the offset alone.
  bool is_plain(nb::handle object, DType dtype, uintptr_t address) const {
    const void* tensor = tensor_in(object);
    if (is_neg_(tensor) || (dtype.code == ARCHLOAD_DTYPE_COMPLEX && is_conj_(tensor))) return false;
    int64_t offset = 0;
    return storage_offset_(tensor, &offset) == 0 &&
           address != static_cast<uintptr_t>(offset) * dtype_bytes(dtype);
  }

 private:
  using Flag = bool(const void* tensor);
  using Number = int32_t(const void* tensor, int64_t* value);
  using Describe = void(const void* tensor, archload_tensor* description);

  const void* tensor_in(nb::handle object) const {
    return reinterpret_cast<const char*>(object.ptr()) + tensor_at_;
  }

  size_t tensor_at_;
  Flag* is_neg_;
  Flag* is_conj_;
  Number* storage_offset_;
  Describe* describe_;
};

}  // namespace archload::python
