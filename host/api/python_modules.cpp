// The C API: Python extension modules.
#include "api/boundary.hpp"
#include "load/device_slots.hpp"
#include "load/foreign.hpp"

using namespace archload::host;

archload_status archload_load_python_module(const archload_plugin* plugin, archload_device device,
                                            const archload_python_options* options,
                                            archload_report** report) {
  return guarded([&] {
    *required(report, "report") = nullptr;
    const auto python = read_sized(required(options, "options"), "archload_python_options");
    const Interpreter interpreter{to_strings(python.suffixes),
                                  python.normal_import != nullptr ? python.normal_import : "",
                                  python.imported != nullptr ? python.imported : ""};
    if (interpreter.suffixes.empty()) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "archload_python_options.suffixes is empty");
    }
    Report outcome = load_python_module(request_of(plugin), canonical_device(device), interpreter);
    if (outcome.chosen() == nullptr) throw SelectionError(std::make_shared<Report>(outcome));
    *report = make_report_handle(std::move(outcome));
  });
}
