// Fitting a caller's arguments to a schema, on the stack.
#pragma once

#include <archload/archload.h>

#include <archload/types.hpp>
#include <bit>
#include <bitset>
#include <cstring>
#include <forward_list>
#include <span>
#include <string>
#include <vector>

#include "declarations/schema.hpp"
#include "load/device_slots.hpp"

namespace archload::host {

// A wrong argument. The caller adds the op's name.
class ArgumentError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline bool is_sound(const archload_list* list) {
  return list != nullptr && (list->count == 0 || (list->count > 0 && list->items != nullptr));
}

template <class Item>
std::span<const Item> items_of(const archload_list& list) {
  return {static_cast<const Item*>(list.items), static_cast<size_t>(list.count)};
}

// The first of the tensors, those in lists too, that passes the test; or null.
template <class Test>
const archload_tensor* find_tensor(const archload_value* args, size_t count, Test test) {
  const auto passes = [&](const archload_value& value) {
    return value.tag == ARCHLOAD_VALUE_TENSOR && value.as.tensor != nullptr &&
           test(*value.as.tensor);
  };
  for (const archload_value& arg : std::span(args, count)) {
    if (passes(arg)) return arg.as.tensor;
    if (arg.tag != ARCHLOAD_VALUE_TENSOR_LIST || !is_sound(arg.as.list)) continue;
    for (const archload_value& item : items_of<archload_value>(*arg.as.list)) {
      if (passes(item)) return item.as.tensor;
    }
  }
  return nullptr;
}

// A schema in the form that is quickest to check against.
struct Signature {
  struct Param {
    uint32_t tag;
    uint32_t refused_flags;
    bool takes_none = false;  // as it is; for an output, None asks for a tensor
  };

  explicit Signature(const Schema& from);
  Signature(const Signature&) = delete;
  Signature& operator=(const Signature&) = delete;

  // Copies the values, and the defaults of the rest, if the plugin can have them as they are.
  bool complete(const archload_value* args, size_t count, archload_device device,
                archload_value* completed) const {
    if (count < least_positional || count > most_positional) return false;
    size_t index = 0;
    for (; index < count; ++index) {
      if (!is_ready(args[index], params[index], device)) return false;
      // In halves, as the caller just wrote them: one wide load would wait for both stores.
      std::memcpy(&completed[index], &args[index], offsetof(archload_value, as));
      completed[index].as = args[index].as;
    }
    for (; index < total; ++index) completed[index] = defaults[index];
    return true;
  }

  // False only sends a value the longer way, which finds out whether anything is wrong with it.
  static bool is_ready(const archload_value& value, const Param& param, archload_device device) {
    if (value.tag != param.tag) [[unlikely]] {
      return value.tag == ARCHLOAD_VALUE_NONE && param.takes_none;
    }
    if (value.tag != ARCHLOAD_VALUE_TENSOR) [[unlikely]] {
      return value.tag < ARCHLOAD_VALUE_STRING ||
             (value.tag == ARCHLOAD_VALUE_STRING && value.as.string != nullptr);
    }
    const uint32_t flags = value.flags & (param.refused_flags | ARCHLOAD_VALUE_WELL_FORMED);
    if (flags != ARCHLOAD_VALUE_WELL_FORMED && (flags != 0 || !is_well_formed(value.as.tensor))) {
      return false;
    }
    return std::bit_cast<uint64_t>(value.as.tensor->device) == std::bit_cast<uint64_t>(device);
  }

  static bool is_well_formed(const archload_tensor* tensor) {
    if (tensor == nullptr || tensor->data == nullptr || tensor->shape == nullptr ||
        tensor->strides == nullptr || tensor->byte_offset != 0 ||
        static_cast<uint32_t>(tensor->ndim) - 1 >= ARCHLOAD_MAX_DIMS) {
      return false;
    }
    const int last = tensor->ndim - 1;
    int64_t sign_bits = tensor->shape[0] | tensor->shape[last];
    for (int axis = 1; axis < last; ++axis) sign_bits |= tensor->shape[axis];
    return sign_bits >= 0;
  }

  const Schema& schema;
  size_t total;
  // The numbers of arguments that `complete` takes. There are none for an op whose outputs the
  // host must check, or whose result it must pass on.
  size_t least_positional = 0;
  size_t most_positional = 0;
  std::bitset<ARCHLOAD_MAX_ARGS> is_output;
  Param params[ARCHLOAD_MAX_ARGS] = {};
  archload_value defaults[ARCHLOAD_MAX_ARGS] = {};
  archload_list default_lists[ARCHLOAD_MAX_ARGS] = {};
};

// For arguments that need arranging, converting or refusing. An output that is left out is None.
class BoundArguments {
 public:
  // Throws ArgumentError.
  BoundArguments(const Signature& signature, archload_device device, const archload_value* args,
                 size_t count, const archload_call_options& options);

  archload_value* values() { return values_; }

 private:
  struct TensorCopy {
    archload_tensor tensor;
    int64_t strides[ARCHLOAD_MAX_DIMS];
  };

  struct ListCopy {
    archload_list list{};
    std::vector<double> reals;
    std::vector<archload_value> values;
    std::vector<TensorCopy> tensors;
  };

  struct Place {
    Place(size_t argument, int64_t item_of_list = -1) : index(argument), item(item_of_list) {}

    size_t index;
    int64_t item;
  };

  void arrange(const archload_value* args, size_t count, const archload_call_options& options);
  void convert(size_t index);
  void convert_list(size_t index);
  void convert_tensor_list(size_t index);
  void convert_tensor(Place place, archload_value& value, TensorCopy& copy) const;
  void check_device(Place place, archload_device device) const;
  [[noreturn]] void reject_type(size_t index) const;
  [[noreturn]] void reject(Place place, const std::string& problem) const;

  const Signature& signature_;
  const archload_device device_;
  const bool device_was_named_;
  std::forward_list<ListCopy> list_copies_;
  // Left uninitialised: zeroing 8 kB would cost more than the rest of a call.
  archload_value values_[ARCHLOAD_MAX_ARGS];
  TensorCopy copies_[ARCHLOAD_MAX_ARGS];
};

}  // namespace archload::host
