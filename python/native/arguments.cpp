#include "arguments.hpp"

#include <cstring>

namespace archload::python {
namespace {

bool is_gpu(Device device) {
  return device.type == ARCHLOAD_DEVICE_CUDA || device.type == ARCHLOAD_DEVICE_CUDA_MANAGED;
}

archload_value integer_value(PyObject* number) {
  int overflow = 0;
  const int64_t integer = PyLong_AsLongLongAndOverflow(number, &overflow);
  if (overflow != 0) refuse(PyExc_OverflowError, "it does not fit in 64 bits");
  return to_value(integer);
}

nb::object frameworks() { return nb::module_::import_("archload._frameworks"); }

// A bool, an int or a float; or else what archload._frameworks can make one of.
archload_value number_value(nb::handle object) {
  PyObject* raw = object.ptr();
  if (PyBool_Check(raw)) return to_value(raw == Py_True);
  if (PyFloat_CheckExact(raw)) return to_value(PyFloat_AsDouble(raw));
  if (PyLong_CheckExact(raw)) return integer_value(raw);
  return number_value(frameworks().attr("plain_number")(object));
}

uintptr_t address_of(const archload_tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
}

bool is_known_to_be_plain(nb::handle object, const TensorType& type,
                          const archload_tensor& tensor) {
  return type.torch_getters &&
         type.torch_getters->is_plain(object, tensor.dtype, address_of(tensor));
}

}  // namespace

const char* borrow_utf8(nb::handle text) {
  Py_ssize_t size = 0;
  const char* utf8 = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (utf8 == nullptr) throw nb::python_error();
  if (std::strlen(utf8) != static_cast<size_t>(size)) {
    refuse(PyExc_ValueError, "it holds a NUL character");
  }
  return utf8;
}

DType dtype_named(nb::handle name) {
  for (const NamedDType& known : kNamedDTypes) {
    if (std::strcmp(borrow_utf8(name), known.name) == 0) return known.dtype;
  }
  refuse(PyExc_TypeError, ("ops cannot take the dtype " + to_text(name)).c_str());
}

void Arguments::add(nb::handle object) {
  values_[count_] = convert(object);
  ++count_;
}

archload_value Arguments::convert(nb::handle object) {
  PyObject* raw = object.ptr();
  if (object.is_none()) return {};
  if (PyBool_Check(raw) || PyFloat_CheckExact(raw) || PyLong_CheckExact(raw))
    return number_value(object);
  if (PyUnicode_CheckExact(raw)) return to_value(borrow_utf8(object));
  if (const TensorType* type = tensor_type_of(object)) {
    if (type->is_torch) torch_tensors_[torch_count_++] = raw;
    return borrow_tensor(object, *type, tensors_[count_]);
  }
  if (PyList_Check(raw) || PyTuple_Check(raw)) return list_value(object);
  if (PyUnicode_Check(raw)) return to_value(borrow_utf8(object));
  const nb::object dtype_name = frameworks().attr("dtype_name")(object);
  return dtype_name.is_none() ? number_value(object) : to_value(dtype_named(dtype_name));
}

archload_value Arguments::list_value(nb::handle sequence) {
  // A copy, as another thread may change a list while the op runs.
  const auto items =
      nb::borrow<nb::tuple>(exports_.keep(checked(PySequence_Tuple(sequence.ptr()))));
  List& list = lists_.emplace_front();
  list.raw.count = static_cast<int64_t>(items.size());
  if (list.raw.count > 0 && tensor_type_of(items[0]) != nullptr) {
    fill_with_tensors(list, items);
    return {ARCHLOAD_VALUE_TENSOR_LIST, 0, {.list = &list.raw}};
  }
  for (const nb::handle item : items) {
    if (tensor_type_of(item) != nullptr) refuse(PyExc_TypeError, "it mixes numbers and tensors");
    const archload_value number = number_value(item);
    const bool is_real = number.tag == ARCHLOAD_VALUE_FLOAT;
    if (!is_real) list.integers.push_back(number.as.integer);
    list.reals.push_back(is_real ? number.as.real : static_cast<double>(number.as.integer));
  }
  const bool all_whole = list.integers.size() == list.reals.size();
  list.raw.items = all_whole ? static_cast<const void*>(list.integers.data()) : list.reals.data();
  return {all_whole ? ARCHLOAD_VALUE_INT_LIST : ARCHLOAD_VALUE_FLOAT_LIST, 0, {.list = &list.raw}};
}

void Arguments::fill_with_tensors(List& list, const nb::tuple& items) {
  list.tensors.reserve(items.size());
  for (const nb::handle item : items) {
    const TensorType* type = tensor_type_of(item);
    if (type == nullptr) {
      const std::string reason =
          "its item " + std::to_string(list.values.size()) + " is not a tensor";
      refuse(PyExc_TypeError, reason.c_str());
    }
    if (type->is_torch) listed_torch_tensors_.push_back(item.ptr());
    list.values.push_back(borrow_tensor(item, *type, list.tensors.emplace_back()));
  }
  list.raw.items = list.values.data();
}

archload_value Arguments::borrow_tensor(nb::handle object, const TensorType& type,
                                        archload_tensor& tensor) {
  if (type.is_stand_in) type.framework.attr("refuse_stand_in")(object);
  has_torch_subclass_ |= type.has_torch_function;
  const uint64_t flags = exports_.borrow(object, type, tensor, [this] {
    return is_gpu(leader_device_) ? stream() : stream_.value_or(nullptr);
  });
  if (type.is_torch && !is_known_to_be_plain(object, type, tensor)) [[unlikely]] {
    type.framework.attr("refuse_unless_plain")(object, address_of(tensor));
  }

  if (leader_ == nullptr || (!is_gpu(leader_device_) && is_gpu(tensor.device))) {
    leader_ = &type;
    leading_tensor_ = object;
    leader_device_ = tensor.device;
  }
  // What is written to a copy would be lost.
  const bool read_only = type.immutable || (flags & dlpack::kUnwritable) != 0;
  return {ARCHLOAD_VALUE_TENSOR,
          read_only ? uint32_t{ARCHLOAD_VALUE_READ_ONLY} : 0,
          {.tensor = &tensor}};
}

void* Arguments::stream() {
  if (stream_) return *stream_;
  if (leader_ == nullptr || !is_gpu(device())) return nullptr;
  void* current = nullptr;
  if (leader_->api != nullptr) {
    if (leader_->api->current_work_stream(kDLCUDA, device().index, &current) != 0) {
      throw nb::python_error();
    }
  } else {
    current = to_pointer(leader_->framework.attr("current_stream")(device().index));
  }
  return stream_.emplace(current);
}

}  // namespace archload::python
