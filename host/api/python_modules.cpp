// The C API: Python extension modules.
#include "api/boundary.hpp"
#include "load/device_slots.hpp"
#include "load/python_module.hpp"

using namespace archload::host;

archload_status archload_load_python_module(const archload_plugin* plugin, archload_device device,
                                            const archload_python_options* options,
                                            archload_report** report) {
  return guarded([&] {
    *required(report, "report") = nullptr;
    const auto python = read_sized(required(options, "options"), "archload_python_options");
    Request request = request_of(plugin);
    request.python_suffixes = to_strings(python.suffixes);
    if (request.python_suffixes.empty()) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "archload_python_options.suffixes is empty");
    }
    if (python.normal_import != nullptr) request.normal_import = python.normal_import;
    Report outcome = load_python_module(std::move(request), canonical_device(device),
                                        python.imported != nullptr ? python.imported : "");
    if (outcome.chosen() == nullptr) throw SelectionError(std::make_shared<Report>(outcome));
    *report = make_report_handle(std::move(outcome));
  });
}
