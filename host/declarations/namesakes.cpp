#include "declarations/namesakes.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace archload::host {
namespace {

Strings outputs_of(const Schema& op) {
  Strings texts;
  for (const DeclaredOutput& output : op.outputs) {
    std::string text = op.args[output.position].name + " = " + output.text();
    if (output.by_default) text += " by default";
    if (output.condition) text += " if " + op.args[*output.condition].name;
    texts.push_back(std::move(text));
  }
  return texts;
}

bool take_the_same_calls(const Schema& first, const Schema& second) {
  const auto spelling = [](const Schema& op) {
    return replace_all(join(outputs_of(op), ","), " ", "");
  };
  return first.args == second.args && first.result_tag == second.result_tag &&
         spelling(first) == spelling(second);
}

void merge_op(Schema& op, const Schema& later) {
  if (!later.unreadable.empty()) return;
  if (!op.unreadable.empty()) op = later;
  if (!take_the_same_calls(op, later)) return;
  if (op.backward.empty()) {
    op.backward = later.backward;
    op.backward_args = later.backward_args;
  }
  if (op.casts.empty()) op.casts = later.casts;
  if (op.doc.empty()) op.doc = later.doc;
  if (!op.seed) op.seed = later.seed;
  if (!op.deterministic) op.deterministic = later.deterministic;
  op.is_random |= later.is_random;
  op.is_nondeterministic |= later.is_nondeterministic;
  op.has_side_effects |= later.has_side_effects;
  op.gpu_only &= later.gpu_only;
  op.takes_any_strides &= later.takes_any_strides;
}

}  // namespace

bool go_together(const Schema& first, const Schema& second) {
  return first.may_decline && second.unreadable.empty() ? take_the_same_calls(first, second)
                                                        : compatible(first, second);
}

std::string text_with_outputs(const Schema& op) {
  return op.outputs.empty() ? op.text : op.text + " returning " + join(outputs_of(op), ", ");
}

void merge_ops(std::vector<Schema>& ops, const std::vector<Schema>& later) {
  for (const Schema& op : later) {
    const auto place = std::ranges::lower_bound(ops, op.name, {}, &Schema::name);
    if (place != ops.end() && place->name == op.name) {
      merge_op(*place, op);
    } else {
      ops.insert(place, op);
    }
  }
}

}  // namespace archload::host
