#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/targets.hpp"
#include "load/plugin.hpp"
#include "select/to_json.hpp"

namespace archload::host::cli {

int explain(const PluginArgs& args, bool json) {
  Request request = make_request(args.name, args.options);
  if (args.foreign) make_foreign(request, args.provided);
  Plugin plugin(request);
  const std::optional<Target> simulated = simulation(args);
  const Report report =
      simulated ? plugin.explain(*simulated) : plugin.report(named_device(args), Ask::kCuda);
  if (json) {
    print_json(to_json(report));
  } else {
    print_text(report.text());
  }
  return report.chosen() != nullptr ? kYes : kNo;
}

}  // namespace archload::host::cli
