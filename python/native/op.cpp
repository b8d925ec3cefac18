// _core.Op, the base of archload.Op. Calls enter through the type's own slot, since nanobind's
// dispatch would copy the arguments first.
#include "arguments.hpp"
#include "scratch.hpp"

namespace archload::python {
namespace {

struct PlacedOp {
  Op op;
  Placement placement;
};

void make_op(PlacedOp* self, const Plugin& plugin, nb::handle name, nb::handle device,
             nb::handle stream) {
  Placement placement{to_device(device), std::nullopt};
  if (!stream.is_none()) placement.stream = to_pointer(stream);
  new (self) PlacedOp{plugin.op(to_text(name)), placement};
}

// Has archload.Op turn an argument's failure into an error that names the op and the argument.
[[noreturn]] void reject(nb::handle self, nb::handle position_or_keyword, nb::handle cause) {
  const nb::object error = self.attr("_argument_error")(position_or_keyword, cause);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

// Returns how many of the arguments have a keyword.
uint32_t collect(nb::handle self, PyObject* positional, PyObject* named, Arguments& arguments,
                 const char** keywords) {
  const Py_ssize_t positional_count = PyTuple_Size(positional);
  if (positional_count + (named != nullptr ? PyDict_Size(named) : 0) > ARCHLOAD_MAX_ARGS) {
    reject(self, nb::none(), nb::none());
  }
  uint32_t keyword_count = 0;
  PyObject* keyword = nullptr;
  try {
    for (Py_ssize_t at = 0; at < positional_count; ++at) {
      arguments.add(PyTuple_GetItem(positional, at));
    }
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; named != nullptr && PyDict_Next(named, &at, &keyword, &value) != 0;) {
      keywords[keyword_count++] = borrow_utf8(keyword);
      arguments.add(value);
    }
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    reject(self, keyword != nullptr ? nb::borrow(keyword) : nb::int_(arguments.count()),
           error.value());
  }
  return keyword_count;
}

void call(nb::handle self, PyObject* positional, PyObject* named) {
  if (!nb::inst_ready(self)) throw Error(ARCHLOAD_INVALID_ARGUMENT, "the op is not initialised");
  const auto& [op, placement] = *nb::inst_ptr<PlacedOp>(self);
  Arguments arguments(placement);
  const char* keywords[ARCHLOAD_MAX_ARGS];
  const uint32_t keyword_count = collect(self, positional, named, arguments, keywords);

  Scratch scratch(arguments.leader(), placement.stream);
  const archload_call_options options{.size = sizeof options,
                                      .keyword_count = keyword_count,
                                      .keywords = keywords,
                                      .device = placement.device,
                                      .stream = arguments.stream(),
                                      .scratch = nullptr,
                                      .scratch_bytes = 0,
                                      .allocate_scratch = Scratch::allocate,
                                      .allocate_context = &scratch};
  const archload_op* handle = op.handle();
  const archload_status status = without_gil(
      [&] { return archload_call(handle, arguments.values(), arguments.count(), &options); });
  if (!scratch.failure().empty()) {
    throw Error(status, archload_last_error() + (": " + scratch.failure()));
  }
  throw_if_failed(status);
}

PyObject* call_slot(PyObject* self, PyObject* positional, PyObject* named) noexcept {
  try {
    call(self, positional, named);
    Py_RETURN_NONE;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    set_python_error(error);
  } catch (const std::exception& error) {
    set_python_error({ARCHLOAD_INTERNAL_ERROR, error.what()});
  }
  return nullptr;
}

}  // namespace

void bind_op(nb::module_& module) {
  static const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call_slot)},
                                      {0, nullptr}};
  nb::class_<PlacedOp>(module, "Op", nb::type_slots(slots))
      .def("__init__", make_op, nb::arg("plugin"), nb::arg("name"), nb::arg("device"),
           nb::arg("stream").none());
}

}  // namespace archload::python
