#include "torch_api.hpp"

#include "tensor_type.hpp"

namespace archload::python {
namespace {

bool is_true(nb::handle value) { return value.is(Py_True); }

nb::object interned(const char* name) { return checked(PyUnicode_InternFromString(name)); }

}  // namespace

TorchApi::Variable::Variable(nb::handle module, const char* variable)
    : globals(module.attr("__dict__")), name(interned(variable)) {}

nb::handle TorchApi::Variable::value() const {
  PyObject* found = PyDict_GetItem(globals.ptr(), name.ptr());
  return found != nullptr ? found : Py_None;
}

TorchApi::TorchApi(const nb::object& hooks)
    : is_in_dispatch_mode_(hooks.attr("python_dispatch"), "_is_in_torch_dispatch_mode"),
      forward_mode_level_(hooks.attr("forward_ad"), "_current_level"),
      dispatch_mode_count_(hooks.attr("dispatch_mode_count")),
      numel_(hooks.attr("numel")),
      is_grad_enabled_(hooks.attr("is_grad_enabled")),
      requires_grad_name_(interned("requires_grad")),
      increment_versions_(hooks.attr("increment_versions")) {}

// The variable also covers modes above the dispatcher, and the count those of this very thread.
// Under torch.jit.trace sizes are tensors, which is the quickest way to tell.
bool TorchApi::is_watched(nb::handle any_tensor) const {
  return is_true(is_in_dispatch_mode_.value()) || nb::cast<int>(forward_mode_level_.value()) >= 0 ||
         nb::cast<int>(dispatch_mode_count_()) > 0 || !PyLong_CheckExact(numel_(any_tensor).ptr());
}

bool TorchApi::is_grad_enabled() const { return is_true(is_grad_enabled_()); }

bool TorchApi::requires_grad(nb::handle tensor) const {
  return is_true(nb::getattr(tensor, requires_grad_name_));
}

void TorchApi::note_written(nb::handle value) const {
  if (const TensorType* type = tensor_type_of(value)) {
    if (type->is_torch) increment_versions_(checked(PyTuple_Pack(1, value.ptr())));
  } else if (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr())) {
    for (const nb::handle item : value) note_written(item);
  }
}

// No static with an initialiser: its lock would be held across an import, which gives up the GIL.
// Never destroyed, as that would happen after Python has gone.
const TorchApi& torch_api() {
  static const TorchApi* api = nullptr;
  if (api == nullptr) api = new TorchApi(nb::module_::import_("archload._torch_hooks"));
  return *api;
}

}  // namespace archload::python
