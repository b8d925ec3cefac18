#include "load/arguments.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "cuda/devices.hpp"

namespace archload::host {
namespace {

bool is_list(uint32_t tag) {
  return tag >= ARCHLOAD_VALUE_INT_LIST && tag <= ARCHLOAD_VALUE_TENSOR_LIST;
}

}  // namespace

Signature::Signature(const Schema& from) : schema(from), total(from.args.size()) {
  for (size_t index = 0; index < total; ++index) {
    const SchemaArg& arg = schema.args[index];
    const DeclaredOutput* output = schema.output_at(index);
    params[index] = {arg.tag, arg.written ? uint32_t{ARCHLOAD_VALUE_READ_ONLY} : 0,
                     arg.optional && output == nullptr};
    is_output[index] = output != nullptr;
    if (arg.default_value) defaults[index] = arg.default_value->value(default_lists[index]);
    if (!arg.default_value || output != nullptr) least_positional = index + 1;
    if (!arg.keyword_only) most_positional = index + 1;
  }
  const auto needs_host = [](const DeclaredOutput& output) {
    return !output.by_default || output.is_deferred;
  };
  if (schema.result_tag != ARCHLOAD_VALUE_NONE || std::ranges::any_of(schema.outputs, needs_host)) {
    least_positional = most_positional + 1;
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

void BoundArguments::reject(Place place, const std::string& problem) const {
  const std::string item = place.item < 0 ? "" : fmt::format("[{}]", place.item);
  throw ArgumentError(
      fmt::format("'{}{}' {}", signature_.schema.args[place.index].name, item, problem));
}

void BoundArguments::reject_type(size_t index) const {
  const SchemaArg& arg = signature_.schema.args[index];
  reject(index, fmt::format("must be {}{}, not {}", type_name(arg.tag),
                            arg.optional ? " or None" : "", type_name(values_[index].tag)));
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
  if (positional > signature_.most_positional) {
    throw ArgumentError(fmt::format("takes at most {} arguments{}, not {}. Its schema is {}",
                                    signature_.most_positional,
                                    signature_.most_positional < total ? " by position" : "",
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
    if (!schema.args[index].default_value && !signature_.is_output[index]) {
      reject(index, "is missing. The schema is " + printable(schema.text));
    }
    values_[index] = signature_.defaults[index];
  }
}

void BoundArguments::convert(size_t index) {
  archload_value& value = values_[index];
  const SchemaArg& arg = signature_.schema.args[index];
  if (value.tag == ARCHLOAD_VALUE_NONE && signature_.is_output[index]) return;
  if (value.tag == ARCHLOAD_VALUE_INT && arg.tag == ARCHLOAD_VALUE_FLOAT) {
    value.tag = ARCHLOAD_VALUE_FLOAT;
    value.as.real = static_cast<double>(value.as.integer);
  } else if (value.tag == ARCHLOAD_VALUE_STRING && arg.tag == ARCHLOAD_VALUE_DTYPE &&
             value.as.string != nullptr) {
    const std::optional<DType> named = dtype_named(value.as.string);
    if (!named)
      reject(index, fmt::format("is {}, which names no dtype", in_quotes(value.as.string)));
    value = {ARCHLOAD_VALUE_DTYPE, 0, {.dtype = *named}};
  } else if (is_list(value.tag) && is_list(arg.tag)) {
    convert_list(index);
  } else if (value.tag != arg.tag) {
    reject_type(index);
  } else if (value.tag == ARCHLOAD_VALUE_STRING) {
    reject(index, "is a null string");
  } else if (value.tag == ARCHLOAD_VALUE_TENSOR) {
    convert_tensor(index, value, copies_[index]);
  } else if (value.as.dtype.bits == 0 || value.as.dtype.lanes == 0) {
    reject(index, "is a dtype of no size");
  }
}

void BoundArguments::convert_list(size_t index) {
  archload_value& value = values_[index];
  const uint32_t wanted = signature_.params[index].tag;
  if (!is_sound(value.as.list)) reject(index, "is a list with a null pointer or a negative count");
  if (value.as.list->count == 0) {
    value.tag = wanted;
  } else if (value.tag == ARCHLOAD_VALUE_INT_LIST && wanted == ARCHLOAD_VALUE_FLOAT_LIST) {
    const std::span integers = items_of<int64_t>(*value.as.list);
    ListCopy& copy = list_copies_.emplace_front();
    copy.reals.assign(integers.begin(), integers.end());
    copy.list = {value.as.list->count, copy.reals.data()};
    value.tag = wanted;
    value.as.list = &copy.list;
  } else if (value.tag != wanted) {
    reject_type(index);
  } else if (wanted == ARCHLOAD_VALUE_TENSOR_LIST) {
    convert_tensor_list(index);
  }
}

void BoundArguments::convert_tensor_list(size_t index) {
  const Signature::Param param{ARCHLOAD_VALUE_TENSOR, signature_.params[index].refused_flags};
  const std::span items = items_of<archload_value>(*values_[index].as.list);
  const auto is_ready = [&](const auto& item) { return Signature::is_ready(item, param, device_); };
  if (std::ranges::all_of(items, is_ready)) return;
  ListCopy& copy = list_copies_.emplace_front();
  copy.values.assign(items.begin(), items.end());
  copy.tensors.resize(items.size());
  for (size_t item = 0; item < items.size(); ++item) {
    const Place place(index, static_cast<int64_t>(item));
    if (items[item].tag != ARCHLOAD_VALUE_TENSOR) {
      reject(place, fmt::format("must be Tensor, not {}", type_name(items[item].tag)));
    }
    convert_tensor(place, copy.values[item], copy.tensors[item]);
  }
  copy.list = {std::ssize(items), copy.values.data()};
  values_[index].as.list = &copy.list;
}

void BoundArguments::check_device(Place place, archload_device device) const {
  if (device.type == ARCHLOAD_DEVICE_ANY) reject(place, "has no device");
  if (!is_served(device)) {
    reject(place,
           fmt::format("is on {}, which is neither the CPU nor CUDA", foreign_device_text(device)));
  }
  device = canonical_device(device);
  if (device == device_ || device_was_named_) return;
  reject(place, fmt::format("is on {}, and the first tensor is on {}. Move them to one device",
                            device_text(device), device_text(device_)));
}

void BoundArguments::convert_tensor(Place place, archload_value& value, TensorCopy& copy) const {
  if ((value.flags & signature_.params[place.index].refused_flags) != 0) {
    reject(place, "is read-only, and the op writes it");
  }
  const archload_tensor* given = value.as.tensor;
  if (given == nullptr) reject(place, "is a null tensor");
  if (given->ndim < 0 || given->ndim > ARCHLOAD_MAX_DIMS) {
    reject(place, fmt::format("has {} dimensions, and the most is {}", given->ndim,
                              int{ARCHLOAD_MAX_DIMS}));
  }
  if (given->ndim > 0 && given->shape == nullptr) reject(place, "has no shape");
  check_device(place, given->device);

  auto& [tensor, strides] = copy;
  tensor = *given;
  tensor.device = canonical_device(given->device);
  bool empty = false;
  int64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    const int64_t size = tensor.shape[axis];
    strides[axis] = stride;
    if (size < 0) reject(place, "has a negative size");
    if (__builtin_mul_overflow(stride, size, &stride)) reject(place, "has too many elements");
    empty = empty || size == 0;
  }
  if (tensor.data == nullptr && !empty) reject(place, "has no data");
  if (tensor.strides == nullptr) tensor.strides = strides;
  if (tensor.data != nullptr) tensor.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  tensor.byte_offset = 0;
  value.as.tensor = &tensor;
}

}  // namespace archload::host
