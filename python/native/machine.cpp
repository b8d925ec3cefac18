// What needs no plugin: GPUs, CUDA's libraries, inspection and the log.
#include "bindings.hpp"

namespace archload::python {
namespace {

void log_to_python(void* function, int32_t level, const char* message) {
  const WithGil held;
  const nb::handle sink(static_cast<PyObject*>(function));
  try {
    sink(level == ARCHLOAD_LOG_DEBUG, from_text(message));
  } catch (nb::python_error& error) {
    // No exception can pass through the host, so Ctrl-C is raised again when it returns.
    if (error.matches(PyExc_KeyboardInterrupt)) return PyErr_SetInterrupt();
    error.discard_as_unraisable(sink);
  }
}

nb::object find_library(nb::handle name, int cuda_major, nb::handle site_packages, bool load) {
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
    if (every_step) archload_set_log_level(ARCHLOAD_LOG_DEBUG);
  });
  module.def("stop_logging", [] {
    archload_set_log_level(ARCHLOAD_LOG_OFF);
    archload_set_log_sink(nullptr, nullptr);
  });
}

void bind_machine(nb::module_& module) {
  module.def("gpu_count", [] { return without_gil(gpu_count); });
  module.def("gpu_capability", [](int index) {
    const Capability capability = without_gil([&] { return gpu_capability(index); });
    return nb::make_tuple(capability.major, capability.minor);
  });
  module.def("find_cuda_library", find_library);
  module.def("inspect", [](nb::handle path) {
    const std::string text = to_text(path);
    return from_text(without_gil([&] { return inspect(text); }));
  });
}

}  // namespace archload::python
