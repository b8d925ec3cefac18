#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/targets.hpp"
#include "load/plugin.hpp"
#include "os/files.hpp"
#include "select/listing.hpp"
#include "select/search.hpp"

namespace archload::host::cli {

int list(const PluginArgs& args, bool json) {
  const Request search = make_request("any", args.options);
  const std::optional<Target> simulated = simulation(args);
  const Target target = simulated ? *simulated : target_of(named_device(args), Ask::kCuda);
  for (const std::string& root : search.roots) {
    if (!os::is_folder(root))
      fail(ARCHLOAD_INVALID_ARGUMENT, "the root {} is not a folder.", printable(root));
  }
  const Strings names = plugin_names(search);
  if (!json && !names.empty()) print_line("For {}:", target.text());
  size_t width = 0;
  for (const std::string& name : names) width = std::max(width, name.size());

  Json plugins = Json::array();
  for (const std::string& name : names) {
    const Report report = Plugin(make_request(name, args.options)).explain(target);
    const Candidate* chosen = report.chosen();
    plugins.push_back({{"name", name},
                       {"chosen", chosen != nullptr ? Json(chosen->path) : Json()},
                       {"error", chosen != nullptr ? Json() : Json(report.headline())}});
    if (!json)
      print_line("{:<{}}  {}", name, width, chosen != nullptr ? chosen->path : report.headline());
  }
  if (json) {
    print_json({{"target", target.short_text()}, {"plugins", plugins}});
  } else if (names.empty()) {
    print_line("No plugin is in {}, or on the system's search path.",
               join(all_roots(search), ", "));
  }
  return kYes;
}

}  // namespace archload::host::cli
