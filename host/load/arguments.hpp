// Fitting a caller's arguments to a schema, on the stack.
#pragma once

#include <archload/archload.h>

#include <archload/types.hpp>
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

  // Whether the plugin can have these very values, followed by the defaults of the rest.
  bool takes_as_given(const archload_value* args, size_t count, archload_device device) const {
    if (count < least_positional || count > total) return false;
    for (size_t index = 0; index < count; ++index) {
      if (!is_ready(args[index], params[index], device)) return false;
    }
    return true;
  }

  static bool is_ready(const archload_value& value, Param param, archload_device device) {
    if (value.tag != param.tag) return false;
    if (value.tag != ARCHLOAD_VALUE_TENSOR) {
      return value.tag != ARCHLOAD_VALUE_STRING || value.as.string != nullptr;
    }
    const archload_tensor* tensor = value.as.tensor;
    if ((value.flags & param.refused_flags) != 0 || tensor == nullptr || tensor->device != device ||
        tensor->data == nullptr || tensor->shape == nullptr || tensor->strides == nullptr ||
        tensor->byte_offset != 0 || static_cast<uint32_t>(tensor->ndim) > ARCHLOAD_MAX_DIMS) {
      return false;
    }
    int64_t sign_bits = 0;
    for (int axis = 0; axis < tensor->ndim; ++axis) sign_bits |= tensor->shape[axis];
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
