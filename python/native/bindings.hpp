// What the files of archload._core share. Each bind_ function adds one file's part of the module.
#pragma once

#include <nanobind/nanobind.h>

#include <archload/archload.hpp>
#include <string>
#include <vector>

#include "gil.hpp"

namespace archload::python {

namespace nb = nanobind;

void bind_errors(nb::module_& module);
void bind_logging(nb::module_& module);
void bind_machine(nb::module_& module);
void bind_op(nb::module_& module);
void bind_plugin(nb::module_& module);
void bind_variants(nb::module_& module);
void bind_xla(nb::module_& module);

// Text crosses in the file system's encoding, so that any path survives.
std::string to_text(nb::handle text_or_path);
std::vector<std::string> to_texts(nb::handle iterable);
nb::object from_text(const std::string& text);

// From the (type, index) of archload._devices.
Device to_device(nb::handle pair);

// From an int.
void* to_pointer(nb::handle address);

// From a bool, an int or a float.
nb::object from_scalar(const archload_value& value);

// An archload.Report.
nb::object from_report(const Report& report);

// Raises the matching archload.Error. An Error that leaves a bound function gets this by itself.
void set_python_error(const Error& error);

// Takes a new reference from Python's C API, or throws the error that is set.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace archload::python
