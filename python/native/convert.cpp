// Text, devices, reports and errors, between the host and Python.
#include "bindings.hpp"

namespace archload::python {
namespace {

nb::object from_candidate(const Candidate& candidate) {
  nb::list ops;
  for (const std::string& op : candidate.ops) ops.append(from_text(op));
  return nb::module_::import_("archload._report")
      .attr("Candidate")(nb::arg("path") = from_text(candidate.path),
                         nb::arg("variant") = from_text(candidate.variant),
                         nb::arg("tier") = from_text(candidate.tier),
                         nb::arg("verdict") = from_text(candidate.verdict),
                         nb::arg("detail") = from_text(candidate.detail), nb::arg("ops") = ops);
}

}  // namespace

std::string to_text(nb::handle text_or_path) {
  nb::object text = checked(PyOS_FSPath(text_or_path.ptr()));
  if (PyUnicode_Check(text.ptr())) text = checked(PyUnicode_EncodeFSDefault(text.ptr()));
  const auto bytes = nb::borrow<nb::bytes>(text);
  return {bytes.c_str(), bytes.size()};
}

std::vector<std::string> to_texts(nb::handle iterable) {
  std::vector<std::string> texts;
  for (const nb::handle item : iterable) texts.push_back(to_text(item));
  return texts;
}

nb::object from_text(const std::string& text) {
  return checked(PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text)));
}

Device to_device(nb::handle pair) {
  return {nb::cast<int32_t>(pair[0]), nb::cast<int32_t>(pair[1])};
}

void* to_pointer(nb::handle address) {
  void* pointer = PyLong_AsVoidPtr(address.ptr());
  if (pointer == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  return pointer;
}

nb::object from_scalar(const archload_value& value) {
  if (value.tag == ARCHLOAD_VALUE_FLOAT) return nb::float_(value.as.real);
  if (value.tag == ARCHLOAD_VALUE_INT) return nb::int_(value.as.integer);
  return nb::bool_(value.as.integer != 0);
}

nb::object from_report(const Report& report) {
  nb::list candidates;
  for (const Candidate& candidate : report.candidates()) {
    candidates.append(from_candidate(candidate));
  }
  const std::optional<Candidate> chosen = report.chosen();
  return nb::module_::import_("archload._report")
      .attr("Report")(chosen ? from_candidate(*chosen) : nb::none(), candidates,
                      from_text(report.text()), from_text(report.json()));
}

void set_python_error(const Error& error) {
  try {
    const nb::object made =
        nb::module_::import_("archload._errors")
            .attr("error_for")(error.code(), from_text(error.what()),
                               error.report() ? from_report(*error.report()) : nb::none());
    PyErr_SetObject(made.type().ptr(), made.ptr());
  } catch (nb::python_error& failure) {
    failure.restore();
  } catch (const std::exception& failure) {
    PyErr_SetString(PyExc_RuntimeError, failure.what());
  }
}

void bind_errors(nb::module_& module) {
  // For a failure that has come through a framework, which kept only its words.
  module.def("raise_last_error_if_it_says", [](nb::handle message) {
    if (from_text(archload_last_error()).equal(message)) throw_if_failed(archload_last_status());
  });
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      set_python_error(error);
    }
  });
}

}  // namespace archload::python
