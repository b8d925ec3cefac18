#include "load/arguments.hpp"

#include <bitset>

#include "base/text.hpp"
#include "cuda/devices.hpp"

namespace archload::host {

Signature::Signature(const Schema& from) : schema(from), total(from.args.size()) {
  for (size_t index = 0; index < total; ++index) {
    const SchemaArg& arg = schema.args[index];
    params[index] = {arg.tag, arg.written ? uint32_t{ARCHLOAD_VALUE_READ_ONLY} : 0};
    if (arg.default_value) {
      defaults[index] = arg.default_value->value();
    } else {
      least_positional = index + 1;
    }
  }
}

BoundArguments::BoundArguments(const Signature& signature, archload_device device,
                               const archload_value* args, size_t count,
                               const archload_call_options& options)
    : signature_(signature),
      device_(device),
      device_was_named_(options.device.type != ARCHLOAD_DEVICE_ANY) {
  arrange(args, count, options);
  for (size_t index = 0; index < signature.total; ++index) {
    if (!Signature::is_ready(values_[index], signature.params[index], device)) convert(index);
  }
}

void BoundArguments::reject(size_t index, const std::string& problem) const {
  throw ArgumentError(fmt::format("'{}' {}", signature_.schema.args[index].name, problem));
}

void BoundArguments::arrange(const archload_value* args, size_t count,
                             const archload_call_options& options) {
  const Schema& schema = signature_.schema;
  const size_t total = schema.args.size();
  if (options.keyword_count > count ||
      (options.keyword_count != 0 && options.keywords == nullptr)) {
    throw ArgumentError("the keywords do not match the arguments");
  }
  const size_t positional = count - options.keyword_count;
  if (positional > total) {
    throw ArgumentError(fmt::format("takes at most {} arguments, not {}. Its schema is {}", total,
                                    positional, printable(schema.text)));
  }
  std::bitset<ARCHLOAD_MAX_ARGS> given;
  for (size_t at = 0; at < count; ++at) {
    size_t index = at;
    if (at >= positional) {
      const char* keyword = options.keywords[at - positional];
      const std::string_view name = keyword != nullptr ? keyword : "";
      for (index = 0; index < total && schema.args[index].name != name;) ++index;
      if (index == total) {
        throw ArgumentError(fmt::format("has no argument {}. Its schema is {}", in_quotes(name),
                                        printable(schema.text)));
      }
    }
    if (given[index]) reject(index, "is given twice");
    given[index] = true;
    values_[index] = args[at];
  }
  for (size_t index = 0; index < total; ++index) {
    if (given[index]) continue;
    if (!schema.args[index].default_value) {
      reject(index, "is missing. The schema is " + printable(schema.text));
    }
    values_[index] = signature_.defaults[index];
  }
}

void BoundArguments::convert(size_t index) {
  archload_value& value = values_[index];
  const SchemaArg& arg = signature_.schema.args[index];
  if (value.tag == ARCHLOAD_VALUE_NONE && arg.optional) return;
  if (value.tag == ARCHLOAD_VALUE_INT && arg.tag == ARCHLOAD_VALUE_FLOAT) {
    value.tag = ARCHLOAD_VALUE_FLOAT;
    value.as.real = static_cast<double>(value.as.integer);
  } else if (value.tag != arg.tag) {
    reject(index, fmt::format("must be {}{}, not {}", type_name(arg.tag),
                              arg.optional ? " or None" : "", type_name(value.tag)));
  } else if (value.tag == ARCHLOAD_VALUE_STRING) {
    reject(index, "is a null string");
  } else if ((value.flags & signature_.params[index].refused_flags) != 0) {
    reject(index, "is read-only, and the op writes it");
  } else {
    normalise_tensor(index);
  }
}

void BoundArguments::check_device(size_t index, archload_device device) const {
  if (device.type == ARCHLOAD_DEVICE_ANY) reject(index, "has no device");
  if (device == device_ || device_was_named_) return;
  reject(index, fmt::format("is on {}, and the first tensor is on {}. Move them to one device",
                            device_text(device), device_text(device_)));
}

void BoundArguments::normalise_tensor(size_t index) {
  const archload_tensor* given = values_[index].as.tensor;
  if (given == nullptr) reject(index, "is a null tensor");
  if (given->ndim < 0 || given->ndim > ARCHLOAD_MAX_DIMS) {
    reject(index, fmt::format("has {} dimensions, and the most is {}", given->ndim,
                              int{ARCHLOAD_MAX_DIMS}));
  }
  if (given->ndim > 0 && given->shape == nullptr) reject(index, "has no shape");

  auto& [tensor, strides] = copies_[index];
  tensor = *given;
  tensor.device = canonical_device(given->device);
  check_device(index, tensor.device);
  bool empty = false;
  int64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    const int64_t size = tensor.shape[axis];
    strides[axis] = stride;
    if (size < 0) reject(index, "has a negative size");
    if (__builtin_mul_overflow(stride, size, &stride)) reject(index, "has too many elements");
    empty = empty || size == 0;
  }
  if (tensor.data == nullptr && !empty) reject(index, "has no data");
  if (tensor.strides == nullptr) tensor.strides = strides;
  if (tensor.data != nullptr) tensor.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  tensor.byte_offset = 0;
  values_[index].as.tensor = &tensor;
}

}  // namespace archload::host
