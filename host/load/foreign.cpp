#include "load/foreign.hpp"

#include "load/native_library.hpp"
#include "os/log.hpp"
#include "select/several_gpus.hpp"

namespace archload::host {
namespace {

class PythonModuleLoader : public PythonModules {
 public:
  using PythonModules::PythonModules;

  // A refusal comes before any initialiser of the file has run, so the search can go on.
  std::optional<Judgement> load(const std::string& path, LibraryFacts&& facts,
                                const Demands& demands) override {
    if (!python().imported.empty()) return std::nullopt;
    const LoadResult result = load_library(path, facts.linkage, demands.request.site_packages);
    return result.library ? std::nullopt : std::optional(result.failure);
  }
};

Report select_here(const Request& request, Kind& kind, archload_device device, Mode mode) {
  return select_for_most(request, kind, ThisProcess(request.site_packages),
                         targets_of(device, Ask::kWithoutInitIfCertain), mode);
}

void warn(const Report& report) {
  for (const std::string& warning : report.warnings()) log_warning("{}", warning);
}

}  // namespace

Report load_python_module(const Request& request, archload_device device,
                          const Interpreter& python) {
  PythonModuleLoader loader(python);
  Report report = select_here(request, loader, device, Mode::kLoadFirst);
  if (python.imported.empty()) warn(report);
  return report;
}

Report find_plain_library(const Request& request, archload_device device,
                          std::optional<Version> cuda) {
  PlainLibraries libraries(cuda);
  Report report = select_here(request, libraries, device, Mode::kPredict);
  if (const Candidate* chosen = report.chosen()) {
    preload_dependencies(chosen->path, request.site_packages);
  }
  warn(report);
  return report;
}

}  // namespace archload::host
