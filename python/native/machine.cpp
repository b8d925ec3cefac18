// What needs no plugin: GPUs, CUDA's libraries, inspection, the log and signals.
#include "bindings.hpp"

namespace archload::python {
namespace {

// For a host call that came from other code than without_gil.
int raise_interruption(void*) {
  try {
    throw_if_interrupted();
    return 0;
  } catch (nb::python_error& error) {
    error.restore();
    return -1;
  }
}

// Takes the error that is set.
void keep_as_interruption() {
  delete std::exchange(interruption, new nb::python_error());
  Py_AddPendingCall(raise_interruption, nullptr);
}

// Python can end this thread at any step of its own code, so no destructor lies between there and
// wait_forever_if_exiting.
void log_to_python(void* function, int32_t level, const char* message) {
  const WithGil held;
  auto* const sink = static_cast<PyObject*>(function);
  PyObject* const is_debug = level == ARCHLOAD_LOG_DEBUG ? Py_True : Py_False;
  wait_forever_if_exiting([&] {
    PyObject* result =
        PyObject_CallFunction(sink, "ON", is_debug, PyUnicode_DecodeFSDefault(message));
    if (result != nullptr) {
      Py_DECREF(result);
    } else if (PyErr_ExceptionMatches(PyExc_Exception) != 0) {
      PyErr_WriteUnraisable(sink);
    } else {
      keep_as_interruption();
    }
  });
}

int32_t run_signal_handlers(void*) {
  const WithGil held;
  if (wait_forever_if_exiting(PyErr_CheckSignals) != 0) keep_as_interruption();
  return interruption != nullptr ? 1 : 0;
}

nb::object look_for_library(nb::handle name, int cuda_major, nb::handle site_packages, bool load) {
  const std::string text = to_text(name);
  const FindOptions options{cuda_major, to_texts(site_packages), load};
  const auto found = without_gil([&] { return find_cuda_library(text, options); });
  if (!found) return nb::none();
  return nb::make_tuple(from_text(found->path), from_text(found->found_via));
}

}  // namespace

void bind_logging(nb::module_& module) {
  // The sink is never freed: another thread may be about to call it.
  module.def("start_logging", [](nb::handle sink, bool every_step) {
    archload_set_log_sink(log_to_python, sink.inc_ref().ptr());
    archload_set_interrupt_check(run_signal_handlers, nullptr);
    if (every_step) archload_set_log_level(ARCHLOAD_LOG_DEBUG);
  });
  module.def("stop_logging", [] {
    archload_set_log_level(ARCHLOAD_LOG_OFF);
    archload_set_log_sink(nullptr, nullptr);
    archload_set_interrupt_check(nullptr, nullptr);
  });
}

void bind_machine(nb::module_& module) {
  module.def("gpu_count", [] { return without_gil(gpu_count); });
  module.def("gpu_capability", [](int index) {
    const Capability capability = without_gil([&] { return gpu_capability(index); });
    return nb::make_tuple(capability.major, capability.minor);
  });
  module.def("find_cuda_library", look_for_library);
  module.def("inspect", [](nb::handle path) {
    const std::string text = to_text(path);
    return from_text(without_gil([&] { return inspect(text); }));
  });
}

}  // namespace archload::python
