#include "arguments.hpp"

#include <cstring>

namespace archload::python {
namespace {

[[noreturn]] void refuse(PyObject* kind, const char* reason) {
  PyErr_SetString(kind, reason);
  throw nb::python_error();
}

bool is_gpu(Device device) {
  return device.type == ARCHLOAD_DEVICE_CUDA || device.type == ARCHLOAD_DEVICE_CUDA_MANAGED;
}

archload_value integer_value(PyObject* number) {
  int overflow = 0;
  const int64_t integer = PyLong_AsLongLongAndOverflow(number, &overflow);
  if (overflow != 0) refuse(PyExc_OverflowError, "it does not fit in 64 bits");
  return to_value(integer);
}

const archload_tensor& open_versioned(const dlpack::Versioned& shared, uint64_t& flags) {
  if (shared.version.major != dlpack::kMajorVersion) {
    refuse(PyExc_BufferError, "its DLPack version is not 1.x");
  }
  flags = shared.flags;
  return shared.tensor;
}

const archload_tensor& open_capsule(PyObject* capsule, uint64_t& flags) {
  const auto content = [&](const char* name) {
    return PyCapsule_IsValid(capsule, name) != 0 ? PyCapsule_GetPointer(capsule, name) : nullptr;
  };
  if (const void* shared = content("dltensor_versioned")) {
    return open_versioned(*static_cast<const dlpack::Versioned*>(shared), flags);
  }
  if (const void* shared = content("dltensor")) {
    return static_cast<const dlpack::Unversioned*>(shared)->tensor;
  }
  refuse(PyExc_BufferError, "its __dlpack__ did not return a fresh DLPack capsule");
}

// PyTorch conjugates and negates by setting a bit that DLPack drops. Only complex tensors and views
// of their imaginary parts have one, so dense real tensors are spared the question.
bool could_be_lazy_view(const archload_tensor& tensor) {
  return tensor.dtype.code == ARCHLOAD_DTYPE_COMPLEX || tensor.ndim == 0 ||
         (tensor.strides != nullptr && tensor.strides[tensor.ndim - 1] != 1);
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

Arguments::~Arguments() {
  for (size_t index = 0; index < shared_count_; ++index) dlpack::release(shared_[index]);
  for (size_t index = 0; index < capsule_count_; ++index) Py_DECREF(capsules_[index]);
}

void Arguments::add(nb::handle object) {
  values_[count_] = scalar_or_tensor(object);
  ++count_;
}

archload_value Arguments::scalar_or_tensor(nb::handle object) {
  PyObject* raw = object.ptr();
  if (object.is_none()) return {};
  if (PyBool_Check(raw)) return to_value(raw == Py_True);
  if (PyFloat_CheckExact(raw)) return to_value(PyFloat_AsDouble(raw));
  if (PyLong_CheckExact(raw)) return integer_value(raw);
  if (PyUnicode_CheckExact(raw)) return to_value(borrow_utf8(object));
  if (const TensorType* type = tensor_type_of(object)) return borrow_tensor(object, *type);
  if (PyUnicode_Check(raw)) return to_value(borrow_utf8(object));
  return scalar_or_tensor(
      nb::module_::import_("archload._frameworks").attr("plain_number")(object));
}

archload_value Arguments::borrow_tensor(nb::handle object, const TensorType& type) {
  archload_tensor& tensor = tensors_[count_];
  uint64_t flags = 0;
  if (type.lends) {
    if (type.api->lend(object.ptr(), &tensor) != 0) throw nb::python_error();
  } else if (type.api != nullptr) {
    if (type.api->share(object.ptr(), &shared_[shared_count_]) != 0) throw nb::python_error();
    tensor = open_versioned(*shared_[shared_count_++], flags);
  } else {
    tensor = from_capsule(object, type, flags);
  }
  if (type.has_lazy_views && could_be_lazy_view(tensor)) {
    type.framework.attr("refuse_lazy_view")(object);
  }

  if (leader_ == nullptr || (!leader_on_gpu_ && is_gpu(tensor.device))) {
    leader_ = &type;
    leader_on_gpu_ = is_gpu(tensor.device);
    if (leader_on_gpu_ && device_.type == ARCHLOAD_DEVICE_ANY) device_ = tensor.device;
  }
  // What is written to a copy would be lost.
  const bool read_only = type.immutable || (flags & (dlpack::kReadOnly | dlpack::kCopied)) != 0;
  return {ARCHLOAD_VALUE_TENSOR,
          read_only ? uint32_t{ARCHLOAD_VALUE_READ_ONLY} : 0,
          {.tensor = &tensor}};
}

// The capsule keeps its name, and so frees the export itself when the call drops it.
archload_tensor Arguments::from_capsule(nb::handle object, const TensorType& type,
                                        uint64_t& flags) {
  void* const known_stream = leader_on_gpu_ ? stream() : stream_.value_or(nullptr);
  const nb::object shared =
      type.framework.attr("share")(object, reinterpret_cast<uintptr_t>(known_stream));
  PyObject* capsule = nb::object(shared[0]).release().ptr();
  capsules_[capsule_count_++] = capsule;
  archload_tensor tensor = open_capsule(capsule, flags);
  if (const nb::object code = shared[1]; !code.is_none())
    tensor.dtype.code = nb::cast<uint8_t>(code);
  return tensor;
}

void* Arguments::stream() {
  if (stream_) return *stream_;
  if (leader_ == nullptr || !is_gpu(device_)) return nullptr;
  void* current = nullptr;
  if (leader_->api != nullptr) {
    if (leader_->api->current_stream(ARCHLOAD_DEVICE_CUDA, device_.index, &current) != 0) {
      throw nb::python_error();
    }
  } else {
    current = to_pointer(leader_->framework.attr("current_stream")(device_.index));
  }
  return stream_.emplace(current);
}

}  // namespace archload::python
