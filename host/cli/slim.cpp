#include "slim/slim.hpp"

#include <map>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "os/files.hpp"

namespace archload::host::cli {
namespace {

Json outcome_json(const host::slim::Outcome& outcome) {
  Json files = Json::array();
  for (const host::slim::FileOutcome& file : outcome.files) {
    files.push_back({{"path", file.path},
                     {"action", action_name(file.action)},
                     {"bytes_before", file.before},
                     {"bytes_after", file.after}});
  }
  Json variants = Json::array();
  for (const auto& [path, bytes] : outcome.variants) {
    variants.push_back({{"path", path}, {"bytes", bytes}});
  }
  return {{"gpus", host::slim::gpu_names(outcome.gpus)},
          {"output", string_or_null(outcome.output)},
          {"bytes_before", outcome.before},
          {"bytes_after", outcome.after},
          {"files", files},
          {"variants", variants},
          {"notes", outcome.notes}};
}

void print_variants(const host::slim::Outcome& outcome) {
  for (const auto& [path, bytes] : outcome.variants) {
    print_line("{:>10}  {}", human_bytes(bytes), os::file_name(path));
  }
  for (const std::string& note : outcome.notes) print_line("{}", note);
  print_line("Put all of these on the index. They are in {}", outcome.output);
}

void print_outcome(const host::slim::Outcome& outcome) {
  if (outcome.files.empty()) {
    print_line("No library in it holds CUDA device code.");
  } else {
    print_line("{:>10} {:>10}", "before", "after");
  }
  // A package can have tens of thousands.
  std::map<host::slim::Action, std::pair<size_t, uint64_t>> cubins;
  for (const host::slim::FileOutcome& file : outcome.files) {
    if (file.path.ends_with(".cubin") && file.action != host::slim::Action::kSlimmed) {
      ++cubins[file.action].first;
      cubins[file.action].second += file.before;
      continue;
    }
    const bool slimmed = file.action == host::slim::Action::kSlimmed;
    print_line("{:>10} {:>10}  {}", human_bytes(file.before),
               slimmed ? human_bytes(file.after) : action_name(file.action), file.path);
  }
  for (const auto& [action, total] : cubins) {
    print_line("{:>10} {:>10}  {}", human_bytes(total.second), action_name(action),
               count_text(total.first, "cubin"));
  }
  for (const std::string& note : outcome.notes) print_line("{}", note);
  print_line("For {}: {} -> {}{}", join(host::slim::gpu_names(outcome.gpus), ", "),
             human_bytes(outcome.before), human_bytes(outcome.after),
             outcome.output.empty() ? ". Nothing was written." : " in " + outcome.output);
}

}  // namespace

int slim(const SlimOptions& options, bool json) {
  host::slim::Outcome outcome;
  run_with_progress([&](const auto& monitor) { outcome = host::slim::run_slim(options, monitor); });
  if (json) {
    print_json(outcome_json(outcome));
  } else if (options.variants) {
    print_variants(outcome);
  } else {
    print_outcome(outcome);
  }
  return kYes;
}

}  // namespace archload::host::cli
