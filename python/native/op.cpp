// _core.Op, which runs a plain call and hands any other to a method in Python. Calls enter through
// the type's own slot, since nanobind's dispatch would copy the arguments first.
#include <string>

#include "arguments.hpp"
#include "outputs.hpp"
#include "scratch.hpp"
#include "torch_api.hpp"

namespace archload::python {
namespace {

struct PlacedOp {
  Op op;
  const archload_plugin* plugin;  // which `op` keeps open
  std::string name;
  Placement placement;
  bool is_tracked;
  const archload_op_info* info = nullptr;  // from the first call on
};

void make_op(PlacedOp* self, const Plugin& plugin, nb::handle name, nb::handle device,
             nb::handle stream, bool is_tracked) {
  Placement placement{to_device(device), std::nullopt};
  if (!stream.is_none()) placement.stream = to_pointer(stream);
  const std::string text = to_text(name);
  new (self) PlacedOp{plugin.op(text), plugin.handle(), text, placement, is_tracked};
}

// Null where the call itself will say what is wrong.
const archload_op_info* look_up(const PlacedOp& op, Device device) {
  if (device.type == ARCHLOAD_DEVICE_ANY) return nullptr;
  const archload_op_info* const* info = nullptr;
  const archload_status status =
      without_gil([&] { return archload_list_ops(op.plugin, device, &info); });
  if (status == ARCHLOAD_INVALID_ARGUMENT) return nullptr;
  throw_if_failed(status);
  while (*info != nullptr && op.name != (*info)->name) ++info;
  return *info;
}

class PythonCall {
 public:
  // `named` may be null.
  PythonCall(nb::handle self, PyObject* positional, PyObject* named)
      : self_(self),
        op_(*nb::inst_ptr<PlacedOp>(self)),
        positional_(positional),
        named_(named),
        arguments_(op_.placement) {}

  nb::object run() {
    if (nb::object served_otherwise = collect(); served_otherwise.is_valid())
      return served_otherwise;
    if (op_.info == nullptr) op_.info = look_up(op_, arguments_.device());
    if (op_.info == nullptr) return launch();
    const bool is_tracked = op_.is_tracked && arguments_.first_torch_tensor().is_valid();
    if (is_tracked && is_watched()) return hand_over("_call_watched");
    if (op_.info->random != 0 && lacks_seed()) return hand_over("_call_with_seed");
    if (!is_tracked) return launch();
    const TorchApi& torch = torch_api();
    const auto requires_grad = [&](nb::handle tensor) { return torch.requires_grad(tensor); };
    if (arguments_.any_torch_tensor(requires_grad) && torch.is_grad_enabled()) {
      return hand_over(torch.gradient_route_name);
    }
    nb::object results = launch();
    for (size_t position = 0; op_.info->args[position] != nullptr; ++position) {
      if (op_.info->args[position]->written == 0) continue;
      if (const nb::handle given = argument(position); !given.is_none()) torch.note_written(given);
    }
    return results;
  }

 private:
  template <class Name, class... More>
  nb::object hand_over(const Name& method, const More&... more) const {
    return self_.attr(method)(nb::handle(positional_),
                              named_ != nullptr ? nb::borrow(named_) : nb::dict(), more...);
  }

  // Returns null, unless a value cannot be passed and archload._native_op finds another way to make
  // the call. If it finds none, it raises an error that names the op and the argument.
  nb::object collect() {
    const Py_ssize_t positional_count = PyTuple_Size(positional_);
    positional_count_ = static_cast<size_t>(positional_count);
    if (positional_count + (named_ != nullptr ? PyDict_Size(named_) : 0) > ARCHLOAD_MAX_ARGS) {
      return hand_over("_cannot_pass", nb::none(), nb::none());
    }
    PyObject* keyword = nullptr;
    try {
      for (Py_ssize_t at = 0; at < positional_count; ++at) {
        arguments_.add(PyTuple_GetItem(positional_, at));
      }
      PyObject* value = nullptr;
      for (Py_ssize_t at = 0;
           named_ != nullptr && PyDict_Next(named_, &at, &keyword, &value) != 0;) {
        keywords_[keyword_count_++] = borrow_utf8(keyword);
        arguments_.add(value);
      }
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      return hand_over("_cannot_pass",
                       keyword != nullptr ? nb::borrow(keyword) : nb::int_(arguments_.count()),
                       error.value());
    }
    return {};
  }

  // By its place in the schema; None if it was left out.
  nb::handle argument(size_t position) const {
    if (position < positional_count_) {
      return PyTuple_GetItem(positional_, static_cast<Py_ssize_t>(position));
    }
    PyObject* value =
        named_ != nullptr ? PyDict_GetItemString(named_, op_.info->args[position]->name) : nullptr;
    return value != nullptr ? value : Py_None;
  }

  bool is_watched() const {
    const TorchApi& torch = torch_api();
    return arguments_.has_torch_subclass() || torch.is_watching(arguments_.first_torch_tensor()) ||
           (op_.info->nondeterministic != 0 && torch.must_be_deterministic());
  }

  bool lacks_seed() const {
    for (size_t position = 0; op_.info->args[position] != nullptr; ++position) {
      if (op_.info->args[position]->name == std::string_view("seed"))
        return argument(position).is_none();
    }
    return false;
  }

  nb::object launch() {
    const Placement& placement = op_.placement;
    Scratch scratch(arguments_.leader(), placement.stream);
    Outputs outputs(arguments_, placement.stream);
    const archload_call_options options{.size = sizeof options,
                                        .keyword_count = keyword_count_,
                                        .keywords = keywords_,
                                        .device = placement.device,
                                        .stream = arguments_.stream(),
                                        .scratch = nullptr,
                                        .scratch_bytes = 0,
                                        .allocate_scratch = Scratch::allocate,
                                        .allocate_context = &scratch};
    const archload_allocator allocator{sizeof allocator, Outputs::allocate, &outputs};
    archload_value scalar;
    const archload_status status = without_gil([&] {
      return archload_call_returning(op_.op.handle(), arguments_.values(), arguments_.count(),
                                     &options, &allocator, &scalar);
    });
    if (outputs.failure().is_valid()) {
      self_.attr("_cannot_allocate")(status, from_text(archload_last_error()), outputs.failure());
    }
    if (!scratch.failure().empty()) {
      throw Error(status, archload_last_error() + (": " + scratch.failure()));
    }
    throw_if_failed(status);
    if (placement.stream && arguments_.device().type != ARCHLOAD_DEVICE_CPU)
      hand_over("_keep_for_stream");
    return results(outputs, scalar);
  }

  // The declared outputs and then the scalar: None, one of them, or a tuple.
  nb::object results(const Outputs& outputs, const archload_value& scalar) const {
    size_t tensors = 0;
    while (op_.info != nullptr && op_.info->outputs[tensors] != nullptr) ++tensors;
    const auto result = [&](size_t index) {
      if (index == tensors) return from_scalar(scalar);
      const nb::handle allocated = outputs.allocated(index);
      return nb::borrow(allocated.is_valid() ? allocated
                                             : argument(op_.info->outputs[index]->position));
    };
    const size_t count = tensors + (scalar.tag != ARCHLOAD_VALUE_NONE ? 1 : 0);
    if (count <= 1) return count == 0 ? nb::none() : result(0);
    nb::object all = checked(PyTuple_New(static_cast<Py_ssize_t>(count)));
    for (size_t index = 0; index < count; ++index) {
      PyTuple_SetItem(all.ptr(), static_cast<Py_ssize_t>(index), result(index).release().ptr());
    }
    return all;
  }

  const nb::handle self_;
  PlacedOp& op_;
  PyObject* const positional_;
  PyObject* const named_;
  size_t positional_count_ = 0;
  uint32_t keyword_count_ = 0;
  Arguments arguments_;
  const char* keywords_[ARCHLOAD_MAX_ARGS];
};

nb::object call(nb::handle self, PyObject* positional, PyObject* named) {
  if (!nb::inst_ready(self)) throw Error(ARCHLOAD_INVALID_ARGUMENT, "the op is not initialised");
  return PythonCall(self, positional, named).run();
}

PyObject* call_slot(PyObject* self, PyObject* positional, PyObject* named) noexcept {
  try {
    return call(self, positional, named).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    set_python_error(error);
  } catch (const std::exception& error) {
    set_python_error({ARCHLOAD_INTERNAL_ERROR, error.what()});
  } catch (...) {
    wait_forever();  // Python is exiting
  }
  return nullptr;
}

}  // namespace

void bind_op(nb::module_& module) {
  // Adds a method to a class, and leaves the class's slots as they are.
  module.def("add_beside_slot", [](nb::handle type, const nb::str& name, nb::handle method) {
    checked(PyObject_GenericGetDict(type.ptr(), nullptr))[name] = method;
    PyType_Modified(reinterpret_cast<PyTypeObject*>(type.ptr()));
  });
  static const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call_slot)},
                                      {0, nullptr}};
  nb::class_<PlacedOp>(module, "Op", nb::type_slots(slots))
      .def("__init__", make_op, nb::arg("plugin"), nb::arg("name"), nb::arg("device"),
           nb::arg("stream").none(), nb::arg("is_tracked"))
      .def("_call", [](nb::pointer_and_handle<PlacedOp> self, const nb::tuple& positional,
                       const nb::dict& named) {
        return call(self.h, positional.ptr(), named.empty() ? nullptr : named.ptr());
      });
}

}  // namespace archload::python
