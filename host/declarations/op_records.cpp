#include "declarations/op_records.hpp"

#include <set>

#include "base/error.hpp"

namespace archload::host {
namespace {

using Ops = std::map<std::string, Schema>;

constexpr std::string_view kFeatures[] = {"returns", "gpu_only"};
constexpr std::string_view kGradient = "grad_";

template <class Apply>
void for_each_record(const Records& records, std::string_view key, Ops& ops, Apply apply) {
  std::set<std::string> seen;
  for (auto [record, end] = records.equal_range(key); record != end; ++record) {
    const size_t colon = std::min(record->second.find(':'), record->second.size());
    const std::string name(trim(record->second.substr(0, colon)));
    const auto found = ops.find(name);
    try {
      if (found == ops.end()) fail(ARCHLOAD_INVALID_ARGUMENT, "there is no such op");
      if (!seen.insert(name).second) fail(ARCHLOAD_INVALID_ARGUMENT, "there are two");
      if (!found->second.unreadable.empty()) continue;
      apply(found->second, trim(record->second.substr(std::min(colon + 1, record->second.size()))));
    } catch (const UnknownSyntax& unknown) {
      found->second = {
          .name = name, .text = found->second.text, .args = {}, .unreadable = unknown.what()};
    } catch (const HostError& error) {
      fail(error.status(), "in the '{}' record of {}, {}", key, in_quotes(name.substr(0, 200)),
           error.what());
    }
  }
}

// The place in `op` of the tensor whose gradient a name such as "grad_input" stands for.
std::optional<size_t> gradient_of(const std::string& name, const Schema& op) {
  if (op.position_of(name) || !name.starts_with(kGradient)) return std::nullopt;
  const std::optional<size_t> position = op.position_of(name.substr(kGradient.size()));
  return position && op.args[*position].tag == ARCHLOAD_VALUE_TENSOR ? position : std::nullopt;
}

void check_backward_argument(const Schema& op, const Schema& backward, size_t position) {
  const SchemaArg& arg = backward.args[position];
  const auto reject = [&](const std::string& problem) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "'{}' of {} {}", arg.name, backward.name, problem);
  };
  const std::optional<size_t> gradient = gradient_of(arg.name, op);
  if (gradient && op.output_at(*gradient) == nullptr) {
    if (backward.output_at(position) == nullptr) reject("is not among what that op returns");
  } else if (arg.written) {
    reject("is written, and is no input's gradient");
  } else if (gradient) {
    if (arg.tag != ARCHLOAD_VALUE_TENSOR) reject("is a gradient, and no tensor");
  } else if (const std::optional<size_t> same = op.position_of(arg.name)) {
    if (op.args[*same].tag != arg.tag) reject("has another type in " + op.name);
    if (arg.tag == ARCHLOAD_VALUE_TENSOR_LIST)
      reject("is a list of tensors, which cannot be saved");
  } else if (!arg.default_value) {
    reject(fmt::format("is no argument of {}, nor the gradient of one of its tensors", op.name));
  }
}

void check_backward(const Schema& op, const Schema& backward) {
  for (size_t position = 0; position < op.args.size(); ++position) {
    if (!op.args[position].written || op.output_at(position) != nullptr) continue;
    fail(ARCHLOAD_INVALID_ARGUMENT, "'{}' is written but not returned, so it can have no gradient",
         op.args[position].name);
  }
  if (!backward.unreadable.empty()) return;
  for (size_t position = 0; position < backward.args.size(); ++position) {
    check_backward_argument(op, backward, position);
  }
  if (op.outputs.empty() || backward.outputs.empty()) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "both ops must return tensors");
  }
}

}  // namespace

Strings unknown_features(std::string_view list) {
  Strings features = split_list(list, ", ");
  std::erase_if(features, [](const std::string& feature) { return contains(kFeatures, feature); });
  return features;
}

void apply_op_records(const Records& records, Ops& ops) {
  for_each_record(records, "op_needs", ops, [](Schema&, std::string_view list) {
    const Strings unknown = unknown_features(list);
    if (unknown.empty()) return;
    throw UnknownSyntax(fmt::format("the feature {} is unknown", in_quotes(unknown[0])));
  });
  for_each_record(records, "returns", ops,
                  [](Schema& op, std::string_view text) { op.outputs = parse_returns(text, op); });
  for_each_record(records, "backward", ops, [&](Schema& op, std::string_view name) {
    const auto backward = ops.find(std::string(name));
    if (backward == ops.end()) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "there is no op {}", in_quotes(name.substr(0, 200)));
    }
    check_backward(op, backward->second);
    op.backward = name;
  });
  for_each_record(records, "doc", ops, [](Schema& op, std::string_view text) { op.doc = text; });
  for_each_record(records, "gpu_only", ops,
                  [](Schema& op, std::string_view) { op.gpu_only = true; });
}

}  // namespace archload::host
