#include "declarations/op_records.hpp"

#include <set>

#include "base/error.hpp"
#include "base/text.hpp"

namespace archload::host {
namespace {

using Ops = std::map<std::string, Schema>;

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

std::vector<Cast> parse_casts(std::string_view text, const Schema& op) {
  std::vector<Cast> casts;
  for (const std::string_view piece : split_arguments(text)) {
    const size_t equals = piece.find('=');
    if (equals == std::string_view::npos) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "{} is not like 'x = autocast' or 'x = f32'",
           in_quotes(piece));
    }
    const std::string_view name = trim(piece.substr(0, equals));
    const std::string_view to = trim(piece.substr(equals + 1));
    const std::optional<size_t> position = op.position_of(name);
    if (!position || !op.args[*position].holds_tensors() || op.args[*position].written) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "{} is not a tensor that the op only reads", in_quotes(name));
    }
    casts.push_back({*position, dtype_named(to)});
    if (casts.back().dtype || to == "autocast") continue;
    throw UnknownSyntax(fmt::format("the dtype {} is unknown", in_quotes(to)));
  }
  return casts;
}

// The place of the argument through which a framework steers the op, if it has one.
std::optional<size_t> steering_argument(const Schema& op, std::string_view name, uint32_t tag) {
  const std::optional<size_t> position = op.position_of(name);
  if (!position || (op.args[*position].tag == tag && !op.args[*position].written)) return position;
  fail(ARCHLOAD_INVALID_ARGUMENT, "'{}' must be a {} that the op only reads", name, type_name(tag));
}

}  // namespace

void apply_op_records(const Records& records, Ops& ops) {
  for_each_record(records, "returns", ops,
                  [](Schema& op, std::string_view text) { op.outputs = parse_returns(text, op); });
  for_each_record(records, "autocast", ops,
                  [](Schema& op, std::string_view text) { op.casts = parse_casts(text, op); });
  for_each_record(records, "random", ops, [](Schema& op, std::string_view) {
    op.is_random = true;
    op.seed = steering_argument(op, "seed", ARCHLOAD_VALUE_TENSOR);
  });
  for_each_record(records, "nondeterministic", ops, [](Schema& op, std::string_view) {
    op.is_nondeterministic = true;
    op.deterministic = steering_argument(op, "deterministic", ARCHLOAD_VALUE_BOOL);
  });
  for_each_record(records, "backward", ops, [&](Schema& op, std::string_view name) {
    const auto backward = ops.find(std::string(name));
    if (backward == ops.end()) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "there is no op {}", in_quotes(name.substr(0, 200)));
    }
    op.backward_args = match_backward(op, backward->second);
    op.backward = name;
  });
  for_each_record(records, "doc", ops, [](Schema& op, std::string_view text) { op.doc = text; });
  const auto read_flag = [&](std::string_view key, bool Schema::* flag) {
    for_each_record(records, key, ops, [flag](Schema& op, std::string_view) { op.*flag = true; });
  };
  read_flag("gpu_only", &Schema::gpu_only);
  read_flag("declines", &Schema::may_decline);
  read_flag("side_effects", &Schema::has_side_effects);
  read_flag("any_strides", &Schema::takes_any_strides);
}

}  // namespace archload::host
