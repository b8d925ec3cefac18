#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/targets.hpp"
#include "load/plugin.hpp"
#include "select/to_json.hpp"

namespace archload::host::cli {
namespace {

Loaded load_for(Plugin& plugin, const PluginArgs& args) {
  try {
    if (const std::optional<Target> target = simulation(args)) {
      return target->gpu ? plugin.load_simulated(*target) : plugin.load({ARCHLOAD_DEVICE_CPU, 0});
    }
    return plugin.load(named_device(args));
  } catch (const SelectionError& error) {
    return {error.report()};
  }
}

}  // namespace

int load(const PluginArgs& args, bool json) {
  if (args.foreign) {
    fail(ARCHLOAD_INVALID_ARGUMENT,
         "a library without a manifest has no ops to load. Use `archload explain --foreign`.");
  }
  Plugin plugin(make_request(args.name, args.options));
  const Loaded loaded = load_for(plugin, args);
  const Report report = plugin.with_untried(*loaded.report);
  const std::vector<Schema> ops = loaded.ops();
  if (json) {
    Json result = to_json(report);
    result["ops"] = to_json(ops);
    print_json(result);
  } else {
    print_text(report.text());
    if (!loaded.variants.empty()) print_line("Ops:");
    for (const Schema& op : ops) print_line("  {}", op.text);
  }
  return loaded.variants.empty() ? kNo : kYes;
}

}  // namespace archload::host::cli
