#include "declarations/backward.hpp"

#include "base/error.hpp"
#include "declarations/schema.hpp"

namespace archload::host {
namespace {

// The place in `op` of the tensor whose gradient a name such as "grad_input" stands for.
std::optional<size_t> gradient_of(const std::string& name, const Schema& op) {
  constexpr std::string_view kPrefix = "grad_";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  const std::optional<size_t> position = op.position_of(name.substr(kPrefix.size()));
  return position && op.args[*position].tag == ARCHLOAD_VALUE_TENSOR ? position : std::nullopt;
}

BackwardArg match_argument(const Schema& op, const Schema& backward, size_t position) {
  const SchemaArg& arg = backward.args[position];
  const auto reject = [&](const std::string& problem) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "'{}' of {} {}", arg.name, backward.name, problem);
  };
  // A written grad_x is never saved, though the op of a second derivative has a grad_x of its own.
  const std::optional<size_t> same = arg.written ? std::nullopt : op.position_of(arg.name);
  if (same) {
    if (op.args[*same].tag != arg.tag) reject("has another type in " + op.name);
    if (arg.tag == ARCHLOAD_VALUE_TENSOR_LIST)
      reject("is a list of tensors, which cannot be saved");
    return {BackwardArg::Role::kSaved, *same};
  }
  const std::optional<size_t> gradient = gradient_of(arg.name, op);
  if (gradient && op.output_at(*gradient) == nullptr) {
    if (op.args[*gradient].written) reject("is the gradient of a buffer, which can have none");
    if (backward.output_at(position) == nullptr) reject("is not among what that op returns");
    return {BackwardArg::Role::kOutgoing, *gradient};
  }
  if (arg.written) reject("is written, and is no input's gradient");
  if (gradient) {
    if (arg.tag != ARCHLOAD_VALUE_TENSOR) reject("is a gradient, and no tensor");
    return {BackwardArg::Role::kIncoming, *gradient};
  }
  if (!arg.default_value) {
    reject(fmt::format("is no argument of {}, nor the gradient of one of its tensors", op.name));
  }
  return {};
}

}  // namespace

std::vector<BackwardArg> match_backward(const Schema& op, const Schema& backward) {
  if (op.outputs.empty()) fail(ARCHLOAD_INVALID_ARGUMENT, "the op must return tensors");
  std::vector<BackwardArg> args;
  args.reserve(backward.args.size());
  for (size_t position = 0; position < backward.args.size(); ++position) {
    args.push_back(match_argument(op, backward, position));
  }
  if (backward.outputs.empty() && backward.unreadable.empty()) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "{} must return tensors", backward.name);
  }
  return args;
}

}  // namespace archload::host
