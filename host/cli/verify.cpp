#include <cmath>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "verify/comparison.hpp"

namespace archload::host::cli {
namespace {

struct Verification {
  std::vector<Runner> runners;
  std::vector<Runner> unused;
  std::vector<Comparison> comparisons;
  size_t failed = 0;  // comparisons and files
  size_t compared = 0;
};

const char* status_name(const Outcome& outcome) {
  constexpr const char* kNames[] = {"reference", "ok", "failed", "absent"};
  return kNames[static_cast<int>(outcome.status)];
}

Strings ops_to_run(const VerifyArgs& args, const std::vector<Runner>& runners) {
  Strings all;
  for (const Runner& runner : runners) {
    for (const Schema& op : runner.loaded.variant->ops()) append_unique(all, op.name);
  }
  for (const std::string& op : args.ops) {
    if (contains(all, op)) continue;
    fail(ARCHLOAD_INVALID_ARGUMENT, "{} has no op {}. Its ops are: {}", args.plugin.name,
         in_quotes(op), join(all, ", "));
  }
  return args.ops.empty() ? all : args.ops;
}

Verification run_all(const VerifyArgs& args) {
  Request request = make_request(args.plugin.name, args.plugin.options);
  // What the environment would choose for an application is beside the point here.
  request.precise = false;
  request.variant.clear();
  request.required_ops.clear();
  Verification result;
  for (Runner& runner : load_runners(request, args.plugin.device)) {
    result.failed += runner.is_broken() ? 1 : 0;
    (runner.loaded.variant != nullptr ? result.runners : result.unused).push_back(runner);
  }
  if (result.runners.empty()) {
    Plugin(request).load({ARCHLOAD_DEVICE_ANY, 0});  // throws the report of why
  }
  for (const std::string& op : ops_to_run(args, result.runners)) {
    for (const Comparison& comparison : compare_op(op, result.runners)) {
      result.failed += comparison.failed() ? 1 : 0;
      result.compared += comparison.why_not_compared.empty() && comparison.problem.empty() ? 1 : 0;
      result.comparisons.push_back(comparison);
    }
  }
  return result;
}

bool ran_on_a_gpu(const Verification& result) {
  for (const Comparison& comparison : result.comparisons) {
    for (const Outcome& outcome : comparison.outcomes) {
      const bool ran = outcome.status != Outcome::Status::kAbsent;
      if (ran && outcome.runner->device.type == ARCHLOAD_DEVICE_CUDA) return true;
    }
  }
  return false;
}

std::string verdict_of(const Verification& result) {
  if (result.compared == 0 && result.runners.size() == 1) {
    return fmt::format("Nothing to compare: only {} on {} runs here, so no result was checked.",
                       result.runners[0].variant_text(), device_text(result.runners[0].device));
  }
  if (result.compared == 0) return "Nothing to compare, so no result was checked.";
  const size_t left = result.comparisons.size() - result.compared;
  return fmt::format("Passed: {} within tolerance{}.", count_text(result.compared, "example"),
                     left == 0 ? "" : fmt::format("; nothing to compare for {} more", left));
}

std::string summary_of(const Verification& result) {
  if (result.failed > 0) return fmt::format("FAILED: {}.", count_text(result.failed, "problem"));
  return verdict_of(result) + (ran_on_a_gpu(result) ? "" : " No kernel ran on a GPU.");
}

void print_outcome(const Outcome& outcome) {
  const Runner& runner = *outcome.runner;
  const bool failed = outcome.status == Outcome::Status::kFailed;
  print_line("  {:<13} {:<7} {:<8} {:>9} {:>13}  {}{}", runner.variant_text(),
             device_text(runner.device), runner.fast_math ? "fast" : "precise",
             outcome.error ? fmt::format("{:.2e}", *outcome.error) : "-",
             outcome.seconds ? fmt::format("{:.1f} us", *outcome.seconds * 1e6) : "-",
             failed ? "FAILED" : status_name(outcome),
             outcome.detail.empty() ? "" : ": " + outcome.detail);
}

void print_verification(const Verification& result) {
  for (const Comparison& comparison : result.comparisons) {
    if (comparison.example.empty() && comparison.outcomes.empty()) {
      print_line("{}", comparison.op);
    } else {
      print_line("{}({}), tolerance {:g}", comparison.op, comparison.example, comparison.tolerance);
    }
    if (!comparison.outcomes.empty()) {
      print_line("  {:<13} {:<7} {:<8} {:>9} {:>13}", "variant", "device", "math", "error", "time");
    }
    for (const Outcome& outcome : comparison.outcomes) print_outcome(outcome);
    if (!comparison.problem.empty()) print_line("  FAILED: {}", comparison.problem);
    if (!comparison.why_not_compared.empty()) {
      print_line("  nothing to compare: {}", comparison.why_not_compared);
    }
    print_line("");
  }
  for (const Runner& runner : result.unused) {
    const Judgement& judgement = runner.candidate.judgement;
    print_line("{} on {}: {} {}", runner.is_broken() ? "FAILED to load" : "Not run",
               device_text(runner.device), runner.candidate.path, judgement.detail);
    if (!judgement.output.empty()) print_text(judgement.output);
  }
  print_line("{}", summary_of(result));
}

Json runner_json(const Runner& runner) {
  return {{"variant", runner.variant_text()},
          {"path", runner.candidate.path},
          {"device", device_text(runner.device)}};
}

Json comparison_json(const Comparison& comparison) {
  Json runs = Json::array();
  for (const Outcome& outcome : comparison.outcomes) {
    Json run = runner_json(*outcome.runner);
    run["math"] = outcome.runner->fast_math ? "fast" : "precise";
    run["status"] = status_name(outcome);
    run["error"] = outcome.error && std::isfinite(*outcome.error) ? Json(*outcome.error) : Json();
    run["seconds"] = outcome.seconds ? Json(*outcome.seconds) : Json();
    run["detail"] = outcome.detail;
    runs.push_back(run);
  }
  return {{"op", comparison.op},
          {"example", comparison.example},
          {"tolerance", comparison.tolerance},
          {"detail", comparison.problem + comparison.why_not_compared},
          {"runs", runs}};
}

Json verification_json(const Verification& result, bool passed) {
  Json json{
      {"passed", passed},        {"summary", summary_of(result)}, {"compared", result.compared},
      {"failed", result.failed}, {"examples", Json::array()},     {"not_run", Json::array()}};
  for (const Comparison& comparison : result.comparisons) {
    json["examples"].push_back(comparison_json(comparison));
  }
  for (const Runner& runner : result.unused) {
    Json entry = runner_json(runner);
    entry["verdict"] = verdict_name(runner.candidate.judgement.verdict);
    entry["detail"] = runner.candidate.judgement.detail;
    json["not_run"].push_back(entry);
  }
  json["ran_on_gpu"] = ran_on_a_gpu(result);
  return json;
}

}  // namespace

int verify(const VerifyArgs& args, bool json) {
  const Verification result = run_all(args);
  const bool all_compared = result.compared > 0 && result.compared == result.comparisons.size();
  const bool passed = result.failed == 0 && (all_compared || !args.must_compare);
  if (json) {
    print_json(verification_json(result, passed));
  } else {
    print_verification(result);
  }
  return passed ? kYes : kNo;
}

}  // namespace archload::host::cli
