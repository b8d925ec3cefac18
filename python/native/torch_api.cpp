#include "torch_api.hpp"

#include "tensor_type.hpp"

namespace archload::python {
namespace {

bool is_true(nb::handle value) { return value.is(Py_True); }

nb::object interned(const char* name) { return checked(PyUnicode_InternFromString(name)); }

}  // namespace

TorchApi::Variable::Variable(nb::handle place)
    : globals(place[0].attr("__dict__")), name(interned(nb::str(place[1]).c_str())) {}

nb::handle TorchApi::Variable::value() const {
  PyObject* found = PyDict_GetItem(globals.ptr(), name.ptr());
  return found != nullptr ? found : Py_None;
}

TorchApi::TorchApi(const nb::object& hooks)
    : gradient_route_name(interned("_call_with_gradients")),
      forward_mode_level_(hooks.attr("FORWARD_MODE_LEVEL")),
      is_profiling_(hooks.attr("IS_PROFILING")),
      has_torch_function_(hooks.attr("has_torch_function")),
      is_tracing_or_autocasting_(hooks.attr("is_tracing_or_autocasting")),
      must_be_deterministic_(hooks.attr("must_be_deterministic")),
      is_grad_enabled_(hooks.attr("is_grad_enabled")),
      requires_grad_name_(interned("requires_grad")),
      increment_versions_(hooks.attr("increment_versions")) {}

bool TorchApi::is_watching(nb::handle any_tensor) const {
  if (is_true(is_profiling_.value()) || nb::cast<int>(forward_mode_level_.value()) >= 0 ||
      is_true(has_torch_function_(any_tensor))) {
    return true;
  }
  const std::optional<TorchGetters>& getters = tensor_type_of(any_tensor)->torch_getters;
  return getters ? getters->is_tracing_or_autocasting() : is_true(is_tracing_or_autocasting_());
}

bool TorchApi::must_be_deterministic() const { return is_true(must_be_deterministic_()); }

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
  if (api == nullptr) api = new TorchApi(nb::module_::import_("archload._torch.private"));
  return *api;
}

}  // namespace archload::python
