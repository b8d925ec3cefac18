#include "verify/comparison.hpp"

#include <cmath>
#include <functional>

#include "verify/elements.hpp"
#include "verify/run.hpp"

namespace archload::host {
namespace {

using Status = Outcome::Status;

constexpr size_t kLeastExampleSize = offsetof(archload_example, next) + sizeof(void*);
constexpr size_t kMostExamples = 1000;

struct Difference {
  double error = 0;
  size_t index = 0;
};

// The largest difference, relative to the largest finite reference value. A NaN or an infinity
// must be matched.
Difference difference_between(const Argument& tensor, const Argument& reference) {
  if (tensor.bytes == reference.bytes) return {};
  const ElementCodec codec = codec_of(tensor.dtype);
  Difference worst;
  double scale = 0;
  for (size_t index = 0, count = tensor.count(); index < count; ++index) {
    const double got = codec.read(tensor.bytes.data(), index);
    const double wanted = codec.read(reference.bytes.data(), index);
    if (std::isfinite(wanted)) scale = std::max(scale, std::fabs(wanted));
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    const double gap = std::isnan(got - wanted) ? INFINITY : std::fabs(got - wanted);
    if (gap > worst.error) worst = {gap, index};
  }
  if (scale > 0) worst.error /= scale;
  return worst;
}

void compare_outputs(const Schema& schema, const Arguments& got, const Arguments& reference,
                     double tolerance, Outcome& outcome) {
  outcome.error = 0;
  for (size_t arg = 0; arg < got.size(); ++arg) {
    if (!schema.args[arg].written) continue;
    const auto [error, index] = difference_between(got[arg], reference[arg]);
    if (error <= *outcome.error) continue;
    outcome.error = error;
    if (error <= tolerance) continue;
    const auto read = codec_of(got[arg].dtype).read;
    outcome.status = Status::kFailed;
    outcome.detail =
        fmt::format("element {} of '{}' is {:.9g}, not {:.9g}", index, schema.args[arg].name,
                    read(got[arg].bytes.data(), index), read(reference[arg].bytes.data(), index));
  }
}

void require_inputs_intact(const Schema& schema, const Arguments& before, const Arguments& after) {
  for (size_t arg = 0; arg < before.size(); ++arg) {
    if (schema.args[arg].written || before[arg].bytes == after[arg].bytes) continue;
    fail(ARCHLOAD_OP_FAILED, "wrote to '{}', which its schema says it only reads",
         schema.args[arg].name);
  }
}

// The first runner that gets through becomes the reference.
Outcome try_runner(const Runner& runner, const Schema& schema, const Arguments& arguments,
                   double tolerance, std::optional<Arguments>& reference) try {
  const Schema* own = find_op(runner.loaded.variant->ops(), schema.name);
  if (own == nullptr) return {&runner, Status::kAbsent, {}, {}, "does not have this op"};
  if (own->args != schema.args) fail(ARCHLOAD_UNUSABLE, "has another schema: {}", own->text);
  Run run = run_op(runner, *own, arguments);
  require_inputs_intact(schema, arguments, run.after);
  Outcome outcome{.runner = &runner, .seconds = run.seconds};
  if (reference) {
    compare_outputs(schema, run.after, *reference, tolerance, outcome);
  } else {
    outcome.status = Status::kReference;
    reference = std::move(run.after);
  }
  return outcome;
} catch (const HostError& error) {
  return {&runner, Status::kFailed, {}, {}, error.what()};
}

Comparison compare_example(const Schema& schema, const archload_example& example,
                           const std::vector<Runner>& runners) {
  Comparison comparison{schema.name, example.args != nullptr ? example.args : "",
                        example.tolerance};
  Arguments arguments;
  try {
    arguments = make_arguments(schema, example);
  } catch (const HostError& error) {
    comparison.problem = fmt::format("the example is wrong: {}", error.what());
    return comparison;
  }
  std::optional<Arguments> reference;
  bool compared = false;
  for (const Runner& runner : runners) {
    comparison.outcomes.push_back(
        try_runner(runner, schema, arguments, example.tolerance, reference));
    compared |= comparison.outcomes.back().error.has_value();
  }
  if (!compared) comparison.why_not_compared = "it does not run in two places here";
  if (std::none_of(schema.args.begin(), schema.args.end(), std::mem_fn(&SchemaArg::written))) {
    comparison.why_not_compared = "it writes no tensor";
  }
  return comparison;
}

}  // namespace

bool Comparison::failed() const {
  return !problem.empty() || std::any_of(outcomes.begin(), outcomes.end(), [](const Outcome& one) {
    return one.status == Status::kFailed;
  });
}

std::vector<Comparison> compare_op(const std::string& op, const std::vector<Runner>& runners) {
  std::vector<Comparison> comparisons;
  for (const Runner& runner : runners) {
    const Variant& variant = *runner.loaded.variant;
    const Schema* schema = find_op(variant.ops(), op);
    if (schema == nullptr) continue;
    for (const archload_example* example = variant.definition(*schema).examples;
         example != nullptr && example->size >= kLeastExampleSize &&
         comparisons.size() < kMostExamples;
         example = example->next) {
      comparisons.push_back(compare_example(*schema, *example, runners));
    }
    if (!comparisons.empty()) return comparisons;
  }
  return {{.op = op, .why_not_compared = "it declares no example (ARCHLOAD_EXAMPLE)"}};
}

}  // namespace archload::host
