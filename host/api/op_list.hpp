// Schemas as the structs of the C API.
#pragma once

#include <archload/archload.h>

#include <deque>
#include <vector>

#include "api/parsed_json.hpp"
#include "declarations/schema.hpp"

namespace archload::host {

class OpList {
 public:
  explicit OpList(std::vector<Schema> schemas) : schemas_(std::move(schemas)) {
    for (const Schema& schema : schemas_) list_.push_back(describe(schema));
    list_.push_back(nullptr);
  }
  OpList(const OpList&) = delete;
  OpList& operator=(const OpList&) = delete;

  const archload_op_info* const* data() const { return list_.data(); }

 private:
  const archload_op_info* describe(const Schema& op) {
    std::vector<const archload_arg_info*>& args = arg_lists_.emplace_back();
    for (const SchemaArg& arg : op.args) args.push_back(describe(arg));
    args.push_back(nullptr);
    std::vector<const archload_output_info*>& outputs = output_lists_.emplace_back();
    for (const DeclaredOutput& output : op.outputs) outputs.push_back(describe(output));
    outputs.push_back(nullptr);
    return &ops_.emplace_back(archload_op_info{
        sizeof(archload_op_info), op.name.c_str(), op.text.c_str(), args.data(), outputs.data(),
        op.result_tag, op.gpu_only ? 1 : 0, op.backward.c_str(), op.doc.c_str(),
        op.unreadable.c_str(), op.is_random ? 1 : 0, op.is_nondeterministic ? 1 : 0,
        parsed_.emplace_back(parsed_json(op)).c_str()});
  }

  const archload_arg_info* describe(const SchemaArg& arg) {
    const archload_value* default_value =
        arg.default_value
            ? &defaults_.emplace_back(arg.default_value->value(default_lists_.emplace_back()))
            : nullptr;
    return &args_.emplace_back(
        archload_arg_info{sizeof(archload_arg_info), arg.tag, arg.name.c_str(), arg.written ? 1 : 0,
                          arg.optional ? 1 : 0, default_value, arg.keyword_only ? 1 : 0});
  }

  const archload_output_info* describe(const DeclaredOutput& output) {
    return &outputs_.emplace_back(
        archload_output_info{sizeof(archload_output_info), static_cast<uint32_t>(output.position),
                             output.dtype_text.c_str(), output.shape_text.c_str(),
                             output.condition ? static_cast<int32_t>(*output.condition) : -1,
                             output.by_default ? 1 : 0});
  }

  // Deques, because their elements never move.
  const std::vector<Schema> schemas_;
  std::deque<archload_value> defaults_;
  std::deque<archload_arg_info> args_;
  std::deque<std::vector<const archload_arg_info*>> arg_lists_;
  std::deque<archload_list> default_lists_;
  std::deque<archload_output_info> outputs_;
  std::deque<std::vector<const archload_output_info*>> output_lists_;
  std::deque<std::string> parsed_;
  std::deque<archload_op_info> ops_;
  std::vector<const archload_op_info*> list_;
};

}  // namespace archload::host
