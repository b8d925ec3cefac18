// Fitting a caller's arguments to a schema, on the stack. Inline, as every call goes through it.
#pragma once

#include <archload/archload.h>

#include <archload/types.hpp>
#include <string>
#include <vector>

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
    archload_value default_value;
  };

  explicit Signature(const Schema& from);

  const Schema& schema;
  std::vector<Param> params;
  size_t least_positional = 0;  // every parameter from here on has a default
};

class BoundArguments {
 public:
  BoundArguments(const Signature& signature, archload_device device, bool device_was_named)
      : signature_(signature), device_(device), device_was_named_(device_was_named) {}

  // Throws ArgumentError.
  const archload_value* bind(const archload_value* args, size_t count,
                             const archload_call_options& options) {
    const Signature::Param* params = signature_.params.data();
    const size_t total = signature_.params.size();
    if (options.keyword_count != 0 || count < signature_.least_positional || count > total) {
      arrange_by_name(args, count, options);
      args = values_;
      count = total;
    }
    for (size_t index = 0; index < count; ++index) {
      const archload_value value = args[index];
      values_[index] = value;
      if (value.tag != params[index].tag || (value.flags & params[index].refused_flags) != 0 ||
          value.tag == ARCHLOAD_VALUE_STRING) {
        convert(index);
      } else if (value.tag == ARCHLOAD_VALUE_TENSOR && !is_ready(value.as.tensor)) {
        normalise_tensor(index);
      }
    }
    for (size_t index = count; index < total; ++index) values_[index] = params[index].default_value;
    return values_;
  }

 private:
  struct TensorCopy {
    archload_tensor tensor;
    int64_t strides[ARCHLOAD_MAX_DIMS];
  };

  // Whether the plugin can have the caller's own struct.
  bool is_ready(const archload_tensor* tensor) const {
    if (tensor == nullptr || tensor->device != device_ || tensor->data == nullptr ||
        tensor->shape == nullptr || tensor->strides == nullptr || tensor->byte_offset != 0 ||
        static_cast<uint32_t>(tensor->ndim) > ARCHLOAD_MAX_DIMS) {
      return false;
    }
    for (int axis = 0; axis < tensor->ndim; ++axis) {
      if (tensor->shape[axis] < 0) return false;
    }
    return true;
  }

  void arrange_by_name(const archload_value* args, size_t count,
                       const archload_call_options& options);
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
