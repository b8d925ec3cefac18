#include "outputs.hpp"

#include <algorithm>
#include <span>

namespace archload::python {
namespace {

nb::object to_tuple(const int64_t* numbers, int count) {
  nb::object tuple = checked(PyTuple_New(count));
  for (int at = 0; at < count; ++at) {
    PyTuple_SetItem(tuple.ptr(), at, checked(PyLong_FromLongLong(numbers[at])).release().ptr());
  }
  return tuple;
}

bool is_cpu(Device device) {
  return device.type == ARCHLOAD_DEVICE_CPU || device.type == ARCHLOAD_DEVICE_CUDA_PINNED;
}

}  // namespace

archload_status Outputs::allocate(void* context, uint32_t index, archload_tensor* tensor) noexcept
    try {
  auto& self = *static_cast<Outputs*>(context);
  return with_gil([&]() -> archload_status {
    try {
      tensor->data = self.make(index, *tensor);
      return ARCHLOAD_OK;
    } catch (const nb::python_error& error) {
      self.failure_ = nb::borrow(error.value());
      return error.matches(PyExc_TypeError) ? ARCHLOAD_INVALID_ARGUMENT : ARCHLOAD_OUT_OF_MEMORY;
    }
  });
} catch (const std::exception&) {
  return ARCHLOAD_OUT_OF_MEMORY;
}

Maker& Outputs::maker_for(const archload_tensor& wanted) {
  const TensorType* type = arguments_.leader();
  if (type != nullptr && !named_stream_) {
    for (Maker& maker : type->makers) {
      if (maker.dtype == wanted.dtype && maker.device == wanted.device) return maker;
    }
  }
  const nb::object stream =
      named_stream_ ? nb::cast(reinterpret_cast<uintptr_t>(*named_stream_)) : nb::none();
  const nb::object gpu = is_cpu(wanted.device) ? nb::none() : nb::cast(wanted.device.index);
  const nb::object found =
      nb::module_::import_("archload._frameworks")
          .attr("maker")(type != nullptr ? arguments_.leading_tensor() : nb::handle(Py_None),
                         dtype_name(wanted.dtype), gpu, stream);
  Maker maker{wanted.dtype, wanted.device, found[0], found[1]};
  if (type == nullptr || named_stream_) return single_use_maker_.emplace(std::move(maker));
  return type->makers.emplace_front(std::move(maker));
}

void* Outputs::make(uint32_t index, const archload_tensor& wanted) {
  Maker& maker = maker_for(wanted);
  const std::span sizes(wanted.shape, static_cast<size_t>(wanted.ndim));
  const std::span steps(wanted.strides, sizes.size());
  if (!maker.shape.is_valid() || !std::ranges::equal(maker.sizes, sizes) ||
      !std::ranges::equal(maker.steps, steps)) {
    // Making a tuple can let another thread run, so these change together afterwards.
    nb::object shape = to_tuple(wanted.shape, wanted.ndim);
    nb::object strides = to_tuple(wanted.strides, wanted.ndim);
    maker.sizes.assign(sizes.begin(), sizes.end());
    maker.steps.assign(steps.begin(), steps.end());
    maker.shape = std::move(shape);
    maker.strides = std::move(strides);
  }
  const nb::object shape = maker.shape;
  const nb::object strides = maker.strides;
  while (made_count_ <= index) made_[made_count_++] = nullptr;
  const nb::handle made = made_[index] =
      maker.make(shape, strides, maker.dtype_object).release().ptr();
  const TensorType* type = tensor_type_of(made);
  if (type == nullptr || type->is_stand_in)
    refuse(PyExc_TypeError, "the framework made no real tensor");
  if (type->torch_getters) return type->torch_getters->data_of(made);
  archload_tensor tensor;
  const uint64_t flags =
      exports_.borrow(made, *type, tensor, [this] { return arguments_.stream(); });
  if (is_cpu(tensor.device) != is_cpu(wanted.device) || tensor.dtype != wanted.dtype ||
      (flags & dlpack::kUnwritable) != 0) {
    refuse(PyExc_TypeError, "the framework made no such tensor that can be written");
  }
  return static_cast<char*>(tensor.data) + tensor.byte_offset;
}

}  // namespace archload::python
