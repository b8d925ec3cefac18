#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/targets.hpp"
#include "load/plugin.hpp"
#include "select/foreign.hpp"
#include "select/search.hpp"
#include "select/several_gpus.hpp"
#include "select/to_json.hpp"

namespace archload::host::cli {
namespace {

Report explain_foreign(const Request& request, const PluginArgs& args) {
  constexpr Format kOtherSystem = os::by_system(Format::kPe, Format::kElf);
  const auto files_for = [&](Format format) {
    return files_under_roots(request, PlainLibraries(), format);
  };
  const bool is_native = !files_for(kNativeFormat).empty() || files_for(kOtherSystem).empty();
  const ThisProcess here(request.site_packages);
  const Bundle elsewhere(kOtherSystem);
  const System& system = is_native ? static_cast<const System&>(here) : elsewhere;
  const std::unique_ptr<Foreign> kind =
      foreign_kind_of(files_for(system.format()), system.format());
  kind->also_provided = args.provided;
  const std::optional<Target> simulated = simulation(args);
  Report report;
  try {
    const std::vector<Target> targets =
        simulated ? std::vector{*simulated} : targets_of(named_device(args), Ask::kCuda);
    report = select_for_most(request, *kind, system, targets, Mode::kPredict);
  } catch (const HostError& error) {
    if (error.status() != ARCHLOAD_NO_SUCH_DEVICE) throw;
    return {.plugin = request.name, .obstacle = error.what(), .obstacle_status = error.status()};
  }
  add_untried(request, *kind, system, report);
  return report;
}

Report explain_plugin(const Request& request, const PluginArgs& args) {
  Plugin plugin(request);
  const std::optional<Target> simulated = simulation(args);
  return simulated ? plugin.explain(*simulated) : plugin.report(named_device(args), Ask::kCuda);
}

}  // namespace

int explain(const PluginArgs& args, bool json) {
  const Request request = make_request(args.name, args.options);
  const Report report =
      args.foreign ? explain_foreign(request, args) : explain_plugin(request, args);
  if (json) {
    print_json(to_json(report));
  } else {
    print_text(report.text());
  }
  return report.chosen() != nullptr ? kYes : kNo;
}

}  // namespace archload::host::cli
