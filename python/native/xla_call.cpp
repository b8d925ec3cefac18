#include "xla_call.hpp"

#include <algorithm>
#include <bit>

namespace archload::python {

XlaCall::XlaCall(const Plugin& plugin, nb::handle name, nb::tuple values, nb::handle keywords,
                 nb::handle tensors)
    : op_(plugin.op(to_text(name))),
      objects_(std::move(values)),
      keyword_texts_(to_texts(keywords)) {
  for (const nb::handle value : objects_) others_.add(value);
  for (const std::string& keyword : keyword_texts_) keywords_.push_back(keyword.c_str());
  for (const nb::handle tensor : tensors) {
    std::vector<int64_t> shape;
    for (const nb::handle size : tensor[3]) shape.push_back(nb::cast<int64_t>(size));
    tensors_.push_back({nb::cast<size_t>(tensor[0]), nb::cast<bool>(tensor[1]),
                        dtype_named(tensor[2]), std::move(shape), nb::cast<size_t>(tensor[4])});
  }
}

template <class Address, class Use>
void XlaCall::with_values(archload_call_options& options, Address address_of, Use use) const {
  archload_value values[ARCHLOAD_MAX_ARGS];
  archload_list lists[ARCHLOAD_MAX_ARGS];
  std::copy_n(others_.values(), others_.count(), values);
  std::vector<archload_tensor> described(tensors_.size());
  std::vector<archload_value> items(tensors_.size());
  for (size_t at = 0; at < tensors_.size(); ++at) {
    const Tensor& tensor = tensors_[at];
    described[at] = {address_of(tensor),
                     options.device,
                     static_cast<int32_t>(tensor.shape.size()),
                     tensor.dtype,
                     tensor.shape.data(),
                     nullptr,
                     0};
    items[at] = {ARCHLOAD_VALUE_TENSOR, 0, {.tensor = &described[at]}};
    archload_value& value = values[tensor.place];
    if (!tensor.is_listed) {
      value = items[at];
    } else if (value.tag == ARCHLOAD_VALUE_NONE) {
      value = {ARCHLOAD_VALUE_TENSOR_LIST, 0, {.list = &(lists[tensor.place] = {1, &items[at]})}};
    } else {
      ++lists[tensor.place].count;
    }
  }
  options.size = sizeof options;
  options.keyword_count = static_cast<uint32_t>(keywords_.size());
  options.keywords = keywords_.data();
  use(values);
}

archload_status XlaCall::note_shape(void* context, uint32_t index, archload_tensor* tensor) noexcept
    try {
  static_cast<XlaCall*>(context)->wanted_.emplace(
      index, std::vector<int64_t>(tensor->shape, tensor->shape + tensor->ndim));
  return ARCHLOAD_INTERRUPTED;
} catch (const std::bad_alloc&) {
  return ARCHLOAD_OUT_OF_MEMORY;
}

void XlaCall::run(std::span<void* const> addresses, archload_call_options options) {
  const archload_allocator allocator{sizeof allocator, note_shape, this};
  const auto address_of = [&](const Tensor& tensor) { return addresses[tensor.buffer]; };
  with_values(options, address_of, [&](const archload_value* values) {
    archload_value scalar;
    const archload_status status = archload_call_returning(op_.handle(), values, others_.count(),
                                                           &options, &allocator, &scalar);
    if (status == ARCHLOAD_INTERRUPTED && wanted_) return;
    throw_if_failed(status);
    if (scalar.tag != ARCHLOAD_VALUE_NONE) scalar_ = scalar;
  });
}

uint64_t XlaCall::scratch_bytes(Device device) const {
  // There is no memory yet. These lie far apart, for an op that refuses tensors which overlap.
  const auto address_of = [](const Tensor& tensor) {
    return std::bit_cast<void*>(uintptr_t{tensor.buffer + 1} << 40);
  };
  archload_call_options options{};
  options.device = device;
  uint64_t bytes = 0;
  with_values(options, address_of, [&](const archload_value* values) {
    throw_if_failed(
        archload_scratch_bytes(op_.handle(), values, others_.count(), &options, &bytes));
  });
  return bytes;
}

nb::object XlaCall::take_answer() {
  const auto wanted = std::exchange(wanted_, std::nullopt);
  if (!wanted) return scalar_.tag == ARCHLOAD_VALUE_NONE ? nb::none() : from_scalar(scalar_);
  nb::list shape;
  for (const int64_t size : wanted->second) shape.append(size);
  return nb::make_tuple(wanted->first, nb::tuple(shape));
}

}  // namespace archload::python
