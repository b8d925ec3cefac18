#include "split/split.hpp"

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "os/files.hpp"

namespace archload::host::cli {
namespace {

Json split_json(const splitting::Outcome& outcome) {
  Json wheels = Json::array();
  for (const auto& [path, bytes] : outcome.wheels) {
    wheels.push_back({{"path", path}, {"bytes", bytes}});
  }
  Json gpus = Json::object();
  for (const auto& [gpu, requirements, bytes] : outcome.downloads) {
    gpus[gpu] = {{"needs", requirements}, {"bytes", bytes}};
  }
  return {{"bytes_before", outcome.before},
          {"wheels", wheels},
          {"gpus", gpus},
          {"notes", outcome.notes}};
}

void print_split(const splitting::Outcome& outcome, bool optional) {
  uint64_t total = 0;
  for (const auto& [path, bytes] : outcome.wheels) {
    print_line("{:>10}  {}", human_bytes(bytes), os::file_name(path));
    total += bytes;
  }
  for (const std::string& note : outcome.notes) print_line("{}", note);
  print_line("{} -> {} in {}, in {}", human_bytes(outcome.before), human_bytes(total),
             count_text(outcome.wheels.size(), "wheel"), os::parent_path(outcome.wheels[0].path));
  if (!optional) return print_line("The first requires all the others.");
  print_line("With its extra, a GPU downloads:");
  for (const auto& [gpu, requirements, bytes] : outcome.downloads) {
    print_line("{:>10}  {}", human_bytes(bytes), gpu);
  }
}

}  // namespace

int split_wheel(const SplitOptions& options, bool json) {
  splitting::Outcome outcome;
  run_with_progress([&](const auto& monitor) { outcome = splitting::run_split(options, monitor); });
  if (json) {
    print_json(split_json(outcome));
  } else {
    print_split(outcome, options.optional);
  }
  return kYes;
}

}  // namespace archload::host::cli
