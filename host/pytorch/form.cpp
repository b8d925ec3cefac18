#include "pytorch/form.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace archload::host::pytorch {
namespace {

std::string type_text(const SchemaArg& arg, size_t position) {
  const std::string alias = arg.written ? fmt::format("(a{}!)", position) : "";
  switch (arg.tag) {
    case ARCHLOAD_VALUE_INT:
      return "SymInt";
    case ARCHLOAD_VALUE_INT_LIST:
      return "SymInt[]";
    case ARCHLOAD_VALUE_DTYPE:
      return "ScalarType";
    case ARCHLOAD_VALUE_TENSOR:
      return "Tensor" + alias;
    case ARCHLOAD_VALUE_TENSOR_LIST:
      return "Tensor" + alias + "[]";
    default:
      return type_name(arg.tag);
  }
}

}  // namespace

// An ending on each of the plugin's names keeps them apart from ours, and from keywords.
std::string Form::name() const {
  return fmt::format("{}_op.{}{}", op->name, returns_outputs ? "returning" : "writing",
                     takes_floats ? "_with_floats" : "");
}

std::string Form::schema(int64_t key) const {
  Strings parameters;
  for (size_t position = 0; position < op->args.size(); ++position) {
    const SchemaArg& arg = op->args[position];
    if (!is_passed(position)) continue;
    parameters.push_back(
        fmt::format("{}{} {}_", type_text(arg, position), arg.optional ? "?" : "", arg.name));
  }
  if (takes_floats) parameters.emplace_back("Tensor floats");
  if (takes_order) parameters.emplace_back("Tensor(order!) order");
  if (takes_device) parameters.emplace_back("Device on");
  parameters.push_back(fmt::format("int key_{}", key));
  const size_t results =
      (returns_outputs ? op->outputs.size() : 0) + (op->result_tag != ARCHLOAD_VALUE_NONE ? 1 : 0);
  return fmt::format("{}({}) -> ({})", name(), join(parameters, ", "),
                     join(Strings(results, "Tensor"), ", "));
}

std::vector<Form> forms_of(const Schema& op) {
  const bool has_floats = std::ranges::any_of(op.args, [](const SchemaArg& arg) {
    return arg.tag == ARCHLOAD_VALUE_FLOAT || arg.tag == ARCHLOAD_VALUE_FLOAT_LIST;
  });
  const auto tensors =
      static_cast<size_t>(std::ranges::count_if(op.args, &SchemaArg::holds_tensors));
  std::vector<Form> forms;
  for (const bool returns_outputs : {false, true}) {
    if (returns_outputs && op.outputs.empty()) continue;
    const bool takes_device = tensors == (returns_outputs ? op.outputs.size() : 0);
    forms.push_back({&op, returns_outputs, false, op.must_be_kept(), takes_device});
    if (has_floats) forms.push_back({&op, returns_outputs, true, op.must_be_kept(), takes_device});
  }
  return forms;
}

}  // namespace archload::host::pytorch
