#include "verify/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "load/binding.hpp"
#include "load/shapes.hpp"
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
Difference difference_between(const HostTensor& tensor, const HostTensor& reference) {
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

// By their bytes, as a double cannot tell large ones apart.
std::optional<size_t> first_unequal(const HostTensor& tensor, const HostTensor& reference) {
  const auto unequal = std::ranges::mismatch(tensor.bytes, reference.bytes).in1;
  if (unequal == tensor.bytes.end()) return std::nullopt;
  return static_cast<size_t>((unequal - tensor.bytes.begin()) /
                             dtype_bytes(stored_dtype(tensor.dtype)));
}

std::string element_text(const HostTensor& tensor, size_t index) {
  const void* data = tensor.bytes.data();
  if (tensor.dtype == kInt64) return std::to_string(static_cast<const int64_t*>(data)[index]);
  if (tensor.dtype == kUInt64) return std::to_string(static_cast<const uint64_t*>(data)[index]);
  const double value = codec_of(tensor.dtype).read(data, index);
  return is_integral(tensor.dtype) ? fmt::format("{:.0f}", value) : fmt::format("{:.9g}", value);
}

void compare_tensors(const std::string& name, const HostTensor& got, const HostTensor& reference,
                     double tolerance, Outcome& outcome) {
  if (got.dtype != reference.dtype || got.shape != reference.shape) {
    fail(ARCHLOAD_OP_FAILED, "{} is {}{}, not {}{}", name, dtype_name(got.dtype),
         shape_text(got.shape), dtype_name(reference.dtype), shape_text(reference.shape));
  }
  const auto [error, worst] = difference_between(got, reference);
  const bool is_worst = error > *outcome.error;
  if (is_worst) outcome.error = error;
  const std::optional<size_t> wrong = is_integral(got.dtype) ? first_unequal(got, reference)
                                      : is_worst && error > tolerance ? std::optional(worst)
                                                                      : std::nullopt;
  if (!wrong) return;
  outcome.status = Status::kFailed;
  outcome.detail = fmt::format("element {} of {} is {}, not {}{}", *wrong, name,
                               element_text(got, *wrong), element_text(reference, *wrong),
                               is_integral(got.dtype) ? ", and integers must match exactly" : "");
}

HostTensor as_tensor(const archload_value& scalar) {
  HostTensor tensor{scalar.tag == ARCHLOAD_VALUE_FLOAT ? kFloat64 : kInt64};
  tensor.bytes.resize(sizeof scalar.as);
  std::memcpy(tensor.bytes.data(), &scalar.as, sizeof scalar.as);
  return tensor;
}

void compare_outputs(const Schema& schema, const Run& got, const Run& reference, double tolerance,
                     Outcome& outcome) {
  outcome.error = 0;
  for (size_t position = 0; position < schema.args.size(); ++position) {
    const SchemaArg& arg = schema.args[position];
    const std::vector<HostTensor>& tensors = got.after[position].tensors;
    const std::vector<HostTensor>& wanted = reference.after[position].tensors;
    if (tensors.size() != wanted.size()) {
      fail(ARCHLOAD_OP_FAILED, "differs in whether it returns '{}'", arg.name);
    }
    for (size_t item = 0; arg.written && item < tensors.size(); ++item) {
      const std::string name =
          arg.tag == ARCHLOAD_VALUE_TENSOR ? arg.name : fmt::format("{}[{}]", arg.name, item);
      compare_tensors(in_quotes(name), tensors[item], wanted[item], tolerance, outcome);
    }
  }
  compare_tensors("the result", as_tensor(got.result), as_tensor(reference.result), tolerance,
                  outcome);
}

void require_inputs_intact(const Schema& schema, const Arguments& before, const Arguments& after) {
  for (size_t arg = 0; arg < before.size(); ++arg) {
    if (schema.args[arg].written || std::ranges::equal(before[arg].tensors, after[arg].tensors, {},
                                                       &HostTensor::bytes, &HostTensor::bytes)) {
      continue;
    }
    fail(ARCHLOAD_OP_FAILED, "wrote to '{}', which its schema says it only reads",
         schema.args[arg].name);
  }
}

// The first runner that gets through becomes the reference.
Outcome try_runner(const Runner& runner, const Schema& schema, const Arguments& arguments,
                   double tolerance, std::optional<Run>& reference) try {
  const Schema* own = find_op(runner.loaded.variant->ops(), schema.name);
  if (own == nullptr) return {&runner, Status::kAbsent, {}, {}, "does not have this op"};
  if (own->args != schema.args || own->result_tag != schema.result_tag) {
    fail(ARCHLOAD_UNUSABLE, "has another schema: {}", own->text);
  }
  Run run = run_op(runner, *own, arguments);
  require_inputs_intact(schema, arguments, run.after);
  Outcome outcome{.runner = &runner, .seconds = run.seconds};
  if (reference) {
    compare_outputs(schema, run, *reference, tolerance, outcome);
  } else {
    outcome.status = Status::kReference;
    reference = std::move(run);
  }
  return outcome;
} catch (const NoCpuCode&) {
  return {&runner, Status::kAbsent, {}, {}, "has GPU code only"};
} catch (const Declined& declined) {
  return {&runner, Status::kAbsent, {}, {}, declined.what()};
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
  std::optional<Run> reference;
  bool compared = false;
  for (const Runner& runner : runners) {
    comparison.outcomes.push_back(
        try_runner(runner, schema, arguments, example.tolerance, reference));
    compared |= comparison.outcomes.back().error.has_value();
  }
  if (!compared) comparison.why_not_compared = "it does not run in two places here";
  if (schema.result_tag == ARCHLOAD_VALUE_NONE &&
      std::none_of(schema.args.begin(), schema.args.end(), std::mem_fn(&SchemaArg::written))) {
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
    if (!schema->unreadable.empty()) {
      return {
          {.op = op,
           .problem = "it needs a newer archload, or is declared wrongly: " + schema->unreadable}};
    }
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
