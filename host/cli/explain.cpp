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

// A machine of which only the kind is known. Without a processor, any will do.
class OtherMachine : public Bundle {
 public:
  OtherMachine(Format format, std::optional<std::string> processor)
      : Bundle(format), processor_(std::move(processor)) {}

  std::string machine_for(const LibraryFacts& facts) const override {
    return processor_.value_or(facts.machine);
  }

 private:
  std::optional<std::string> processor_;
};

// Nothing, unless --processor was given.
std::optional<std::string> named_processor(const PluginArgs& args) {
  if (!args.processor) return std::nullopt;
  const std::string name = lowercase(trim(*args.processor));
  if (name == "aarch64" || name == "arm64") return "aarch64";
  if (name == "x86-64" || name == "x86_64" || name == "amd64") return "x86-64";
  fail(ARCHLOAD_INVALID_ARGUMENT, "--processor takes aarch64 or x86-64, not {}.",
       in_quotes(*args.processor));
}

bool is_for_this_processor(const PluginArgs& args) {
  return named_processor(args).value_or(native_machine_name()) == native_machine_name();
}

Report explain_foreign(const Request& request, const PluginArgs& args) {
  constexpr Format kOtherSystem = os::by_system(Format::kPe, Format::kElf);
  const auto files_for = [&](Format format) {
    return files_under_roots(request, PlainLibraries(), format);
  };
  const bool is_native = !files_for(kNativeFormat).empty() || files_for(kOtherSystem).empty();
  const ThisProcess here(request.site_packages);
  const OtherMachine elsewhere(is_native ? kNativeFormat : kOtherSystem, named_processor(args));
  const System& system =
      is_native && is_for_this_processor(args) ? static_cast<const System&>(here) : elsewhere;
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
  const std::optional<Target> simulated = simulation(args);
  if (!simulated) return Plugin(request).report(named_device(args), Ask::kCuda);
  if (is_for_this_processor(args)) return Plugin(request).explain(*simulated);
  PluginFiles kind;
  const OtherMachine system(kNativeFormat, named_processor(args));
  Report report = select(request, kind, system, *simulated, Mode::kPredict);
  add_untried(request, kind, system, report);
  return report;
}

}  // namespace

int explain(const PluginArgs& args, bool json) {
  const Request request = make_request(args.name, args.options);
  Report report = args.foreign ? explain_foreign(request, args) : explain_plugin(request, args);
  if (!is_for_this_processor(args)) {
    report.notes.push_back(fmt::format(
        "Judged for {}. That machine's own libraries and compilers are unknown, and not checked.",
        *named_processor(args)));
  }
  if (json) {
    print_json(to_json(report));
  } else {
    print_text(report.text());
  }
  return report.chosen() != nullptr ? kYes : kNo;
}

}  // namespace archload::host::cli
