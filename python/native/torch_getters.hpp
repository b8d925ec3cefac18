// Calls the functions of PyTorch that archload._torch.private has found.
#pragma once

#include <algorithm>

#include "bindings.hpp"

namespace archload::python {

class TorchGetters {
 public:
  explicit TorchGetters(nb::handle found) : tensor_at_(nb::cast<size_t>(found.attr("tensor_at"))) {
    const auto take = [&]<class Function>(const char* name, Function*& function) {
      function = reinterpret_cast<Function*>(to_pointer(found.attr(name)));
    };
    take("is_neg", is_neg_);
    take("is_conj", is_conj_);
    take("is_key_included", is_key_included_);
    take("is_key_excluded", is_key_excluded_);
    take("storage_offset", storage_offset_);
    take("data", data_);
    for (const nb::handle key : found.attr("tracing_keys"))
      tracing_keys_.push_back(nb::cast<Key>(key));
    for (const nb::handle key : found.attr("autocast_keys"))
      autocast_keys_.push_back(nb::cast<Key>(key));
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

  void* data_of(nb::handle object) const {
    void* data = nullptr;
    data_(tensor_in(object), &data);
    return data;
  }

  bool is_tracing_or_autocasting() const {
    return std::ranges::any_of(tracing_keys_, is_key_included_) ||
           !std::ranges::all_of(autocast_keys_, is_key_excluded_);
  }

 private:
  using Key = uint16_t;

  const void* tensor_in(nb::handle object) const {
    return reinterpret_cast<const char*>(object.ptr()) + tensor_at_;
  }

  size_t tensor_at_;
  std::vector<Key> tracing_keys_;
  std::vector<Key> autocast_keys_;
  bool (*is_neg_)(const void* tensor) = nullptr;
  bool (*is_conj_)(const void* tensor) = nullptr;
  bool (*is_key_included_)(Key key) = nullptr;
  bool (*is_key_excluded_)(Key key) = nullptr;
  int32_t (*storage_offset_)(const void* tensor, int64_t* offset) = nullptr;
  int32_t (*data_)(const void* tensor, void** data) = nullptr;
};

}  // namespace archload::python
