// Fitting a caller's arguments to a schema, on the stack.
#pragma once

#include <archload/archload.h>

#include <archload/types.hpp>
#include <bit>
#include <cstring>
#include <string>

#include "binary/schema.hpp"
#include "load/device_slots.hpp"

namespace archload::host {

// A wrong argument. The caller adds the op's name.
class ArgumentError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The device of the first tensor, or ARCHLOAD_DEVICE_ANY if there is none.
inline archload_device first_tensor_device(const archload_value* args, size_t count) {
  for (size_t index = 0; index < count; ++index) {
    if (args[index].tag == ARCHLOAD_VALUE_TENSOR && args[index].as.tensor != nullptr) {
      return canonical_device(args[index].as.tensor->device);
    }
  }
  return {ARCHLOAD_DEVICE_ANY, 0};
}

// A schema in the form that is quickest to check against.
struct Signature {
  struct Param {
    uint32_t tag;
    uint32_t refused_flags;
  };

  explicit Signature(const Schema& from);

  // Copies the values, and the defaults of the rest, if the plugin can have them as they are.
  bool complete(const archload_value* args, size_t count, archload_device device,
                archload_value* completed) const {
    if (count < least_positional || count > total) return false;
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
    if (value.tag != param.tag) [[unlikely]]
      return false;
    if (value.tag != ARCHLOAD_VALUE_TENSOR) [[unlikely]] {
      return value.tag != ARCHLOAD_VALUE_STRING || value.as.string != nullptr;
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
  size_t least_positional = 0;  // every parameter from here on has a default
  Param params[ARCHLOAD_MAX_ARGS] = {};
  archload_value defaults[ARCHLOAD_MAX_ARGS] = {};
};

// For arguments that need arranging, converting or refusing.
class BoundArguments {
 public:
  // Throws ArgumentError.
  BoundArguments(const Signature& signature, archload_device device, const archload_value* args,
                 size_t count, const archload_call_options& options);

  const archload_value* values() const { return values_; }

 private:
  struct TensorCopy {
    archload_tensor tensor;
    int64_t strides[ARCHLOAD_MAX_DIMS];
  };

  void arrange(const archload_value* args, size_t count, const archload_call_options& options);
  void convert(size_t index);
  void normalise_tensor(size_t index);
  void check_device(size_t index, archload_device device) const;
  [[noreturn]] void reject(size_t index, const std::string& problem) const;

  const Signature& signature_;
  const archload_device device_;
  const bool device_was_named_;
  // Left uninitialised: zeroing 8 kB would cost more than the rest of a call.
  archload_value values_[ARCHLOAD_MAX_ARGS];
  TensorCopy copies_[ARCHLOAD_MAX_ARGS];
};

}  // namespace archload::host
