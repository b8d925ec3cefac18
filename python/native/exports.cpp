#include "exports.hpp"

namespace archload::python {
namespace {

archload_tensor open_versioned(const DLManagedTensorVersioned& shared, uint64_t& flags) {
  if (shared.version.major != DLPACK_MAJOR_VERSION) {
    refuse(PyExc_BufferError, "its DLPack version is not 1.x");
  }
  flags = shared.flags;
  return dlpack::to_archload(shared.dl_tensor);
}

archload_tensor open_capsule(PyObject* capsule, uint64_t& flags) {
  const auto content = [&](const char* name) {
    return PyCapsule_IsValid(capsule, name) != 0 ? PyCapsule_GetPointer(capsule, name) : nullptr;
  };
  if (const void* shared = content("dltensor_versioned")) {
    return open_versioned(*static_cast<const DLManagedTensorVersioned*>(shared), flags);
  }
  if (const void* shared = content("dltensor")) {
    return dlpack::to_archload(static_cast<const DLManagedTensor*>(shared)->dl_tensor);
  }
  refuse(PyExc_BufferError, "its __dlpack__ did not return a fresh DLPack capsule");
}

}  // namespace

void refuse(PyObject* kind, const char* reason) {
  PyErr_SetString(kind, reason);
  throw nb::python_error();
}

uint64_t Exports::share(nb::handle object, const TensorType& type, archload_tensor& tensor) {
  DLManagedTensorVersioned*& shared = shared_.emplace_back();
  if (type.api->managed_tensor_from_py_object_no_sync(object.ptr(), &shared) != 0)
    throw nb::python_error();
  uint64_t flags = 0;
  tensor = open_versioned(*shared, flags);
  return flags;
}

// The capsule keeps its name, and so frees the export itself when the call drops it.
uint64_t Exports::from_capsule(nb::handle object, const TensorType& type, archload_tensor& tensor,
                               void* stream) {
  const nb::object shared =
      type.framework.attr("share")(object, reinterpret_cast<uintptr_t>(stream));
  uint64_t flags = 0;
  tensor = open_capsule(keep(shared[0]).ptr(), flags);
  if (const nb::object code = shared[1]; !code.is_none()) {
    tensor.dtype.code = nb::cast<uint8_t>(code);
  }
  return flags;
}

}  // namespace archload::python
