#include "load/outputs.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "cuda/devices.hpp"
#include "load/arguments.hpp"

namespace archload::host {
namespace {

bool fits(std::span<const int64_t> shape, const OutputType& declared) {
  return std::ranges::equal(shape, declared.sizes(), [](int64_t size, int64_t wanted) {
    return size >= 0 && (size == wanted || wanted == kSizeFromData);
  });
}

}  // namespace

Outputs::Outputs(const Schema& schema, archload_value* args, archload_device device,
                 const archload_allocator* allocator, bool needs_memory)
    : schema_(schema),
      args_(args),
      device_(device),
      allocator_(allocator),
      needs_memory_(needs_memory) {
  std::bitset<ARCHLOAD_MAX_ARGS> missing;
  const size_t count = schema.outputs.size();
  for (size_t index = 0; index < count; ++index) {
    const DeclaredOutput& output = schema.outputs[index];
    if (given(index) == nullptr) {
      if (!is_wanted(output)) continue;
      if (allocator == nullptr && needs_memory) {
        throw ArgumentError(
            fmt::format("'{}' is missing. Pass it, or give the call an allocator. The schema is {}",
                        name(index), printable(schema.text)));
      }
      missing[index] = !output.is_deferred;
    } else if (output.by_default && !output.is_deferred) {
      continue;
    }
    awaited_[index] = output.is_deferred;
    evaluate(output, schema, args, slots_[index].type);
    if (given(index) != nullptr) check_given(index);
  }
  for (size_t index = 0; index < count; ++index) {
    if (!missing[index]) continue;
    args[schema.outputs[index].position] = {ARCHLOAD_VALUE_TENSOR, 0, {.tensor = allocate(index)}};
  }
}

bool Outputs::is_wanted(const DeclaredOutput& output) const {
  // To a caller that cannot allocate, None keeps the meaning that it had before the declaration.
  if (allocator_ == nullptr && output.by_default && schema_.args[output.position].optional) {
    return false;
  }
  if (!output.condition) return true;
  const archload_value& condition = args_[*output.condition];
  return condition.tag == ARCHLOAD_VALUE_BOOL ? condition.as.integer != 0
                                              : condition.tag != ARCHLOAD_VALUE_NONE;
}

const archload_tensor* Outputs::given(size_t index) const {
  const archload_value& value = args_[schema_.outputs[index].position];
  return value.tag == ARCHLOAD_VALUE_TENSOR ? value.as.tensor : nullptr;
}

const std::string& Outputs::name(size_t index) const {
  return schema_.args[schema_.outputs[index].position].name;
}

void Outputs::check_given(size_t index) const {
  const archload_tensor& tensor = *given(index);
  const OutputType& type = slots_[index].type;
  const std::span shape(tensor.shape, static_cast<size_t>(tensor.ndim));
  if (tensor.dtype == type.dtype && fits(shape, type)) return;
  throw ArgumentError(fmt::format("'{}' must be {}{}, not {}{}", name(index),
                                  dtype_name(type.dtype), shape_text(type.sizes()),
                                  dtype_name(tensor.dtype), shape_text(shape)));
}

const archload_tensor* Outputs::allocate(size_t index) {
  auto& [type, tensor, strides] = slots_[index];
  if (!fill_strides(type, strides)) {
    throw ArgumentError(fmt::format("'{}' would have too many elements, with shape {}", name(index),
                                    shape_text(type.sizes())));
  }
  tensor = {nullptr, device_, type.ndim, type.dtype, type.shape, strides, 0};
  if (!needs_memory_) return &tensor;
  archload_tensor request = tensor;
  const archload_status status =
      allocator_->allocate(allocator_->context, static_cast<uint32_t>(index), &request);
  tensor.data = request.data;
  if (status == ARCHLOAD_OK && (tensor.data != nullptr || contains(type.sizes(), 0)))
    return &tensor;
  throw OutputError(
      status == ARCHLOAD_OK ? ARCHLOAD_OUT_OF_MEMORY : status,
      fmt::format("could not allocate '{}', {}{} on {}", name(index), dtype_name(type.dtype),
                  shape_text(type.sizes()), device_text(device_)));
}

const archload_tensor* Outputs::resolve_deferred(size_t index, std::span<const int64_t> shape) {
  OutputType& type = slots_[index].type;
  if (!awaited_[index]) {
    throw OutputError(ARCHLOAD_OP_FAILED,
                      fmt::format("allocated '{}', which it has already", name(index)));
  }
  if (!fits(shape, type)) {
    throw OutputError(ARCHLOAD_OP_FAILED,
                      fmt::format("allocated '{}' with shape {}, and declares {}", name(index),
                                  shape_text(shape), shape_text(type.sizes())));
  }
  awaited_[index] = false;
  std::ranges::copy(shape, type.shape);
  if (given(index) == nullptr) return allocate(index);
  check_given(index);
  return given(index);
}

const archload_tensor* Outputs::allocate_deferred(size_t position, const int64_t* shape,
                                                  int32_t ndim) noexcept try {
  const DeclaredOutput* output = schema_.output_at(position);
  if (output == nullptr || ndim < 0 || ndim > ARCHLOAD_MAX_DIMS) return nullptr;
  return resolve_deferred(static_cast<size_t>(output - schema_.outputs.data()),
                          {shape, static_cast<size_t>(ndim)});
} catch (const std::exception&) {
  failure_ = std::current_exception();
  return nullptr;
}

void Outputs::rethrow_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

void Outputs::require_all_allocated() const {
  for (size_t index = 0; index < schema_.outputs.size(); ++index) {
    if (!awaited_[index]) continue;
    throw OutputError(ARCHLOAD_OP_FAILED,
                      fmt::format("returned without allocating '{}'", name(index)));
  }
}

}  // namespace archload::host
