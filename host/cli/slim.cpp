#include "slim/slim.hpp"

#include <chrono>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "os/interruption.hpp"
#include "os/process.hpp"

namespace archload::host::cli {
namespace {

// One line on a terminal's standard error, rewritten ten times a second and wiped at the end.
class ProgressLine {
 public:
  ~ProgressLine() { std::fputs(on_terminal_ ? "\r\033[K" : "", stderr); }

  void show(const std::string& step, double fraction) {
    constexpr size_t kWidth = 70;
    const auto now = std::chrono::steady_clock::now();
    if (!on_terminal_ || now - shown_ < std::chrono::milliseconds(100)) return;
    shown_ = now;
    std::fprintf(stderr, "\r%3.0f%% %s\033[K", std::min(fraction, 1.0) * 100,
                 printable(step.substr(0, kWidth)).c_str());
  }

 private:
  bool on_terminal_ = os::is_terminal(stderr);
  std::chrono::steady_clock::time_point shown_;
};

// Ctrl-C waits until the staged files are gone and the cause has been named.
host::slim::Outcome run_until_interrupted(const SlimOptions& options) {
  const os::DeferredInterruption interruption;
  bool interrupted = false;
  try {
    ProgressLine progress;
    return host::slim::run_slim(options, [&](const std::string& step, double fraction) {
      interrupted = true;
      interruption.throw_if_waiting();
      interrupted = false;
      progress.show(step, fraction);
    });
  } catch (const std::exception&) {
    if (interrupted) std::fputs("archload: interrupted, and nothing was changed.\n", stderr);
    throw;
  }
}

Strings gpu_names(const host::slim::Gpus& gpus) {
  Strings names;
  for (const Version gpu : gpus) names.push_back(Arch{gpu}.folder());
  return names;
}

Json outcome_json(const host::slim::Outcome& outcome) {
  Json files = Json::array();
  for (const host::slim::FileOutcome& file : outcome.files) {
    files.push_back({{"path", file.path},
                     {"action", action_name(file.action)},
                     {"bytes_before", file.before},
                     {"bytes_after", file.after}});
  }
  return {{"gpus", gpu_names(outcome.gpus)},
          {"output", string_or_null(outcome.output)},
          {"bytes_before", outcome.before},
          {"bytes_after", outcome.after},
          {"files", files},
          {"notes", outcome.notes}};
}

void print_outcome(const host::slim::Outcome& outcome) {
  if (outcome.files.empty()) {
    print_line("No library in it holds CUDA device code.");
  } else {
    print_line("{:>10} {:>10}", "before", "after");
  }
  for (const host::slim::FileOutcome& file : outcome.files) {
    const bool slimmed = file.action == host::slim::Action::kSlimmed;
    print_line("{:>10} {:>10}  {}", human_bytes(file.before),
               slimmed ? human_bytes(file.after) : action_name(file.action), file.path);
  }
  for (const std::string& note : outcome.notes) print_line("{}", note);
  print_line("For {}: {} -> {}{}", join(gpu_names(outcome.gpus), ", "), human_bytes(outcome.before),
             human_bytes(outcome.after),
             outcome.output.empty() ? ". Nothing was written." : " in " + outcome.output);
}

}  // namespace

int slim(const SlimOptions& options, bool json) {
  const host::slim::Outcome outcome = run_until_interrupted(options);
  if (json) {
    print_json(outcome_json(outcome));
  } else {
    print_outcome(outcome);
  }
  return kYes;
}

}  // namespace archload::host::cli
