// Schemas as the structs of the C API.
#pragma once

#include <archload/archload.h>

#include <deque>
#include <vector>

#include "binary/schema.hpp"

namespace archload::host {

class OpList {
 public:
  explicit OpList(std::vector<Schema> schemas) : schemas_(std::move(schemas)) {
    for (const Schema& schema : schemas_) {
      std::vector<const archload_arg_info*>& args = arg_lists_.emplace_back();
      for (const SchemaArg& arg : schema.args) args.push_back(describe(arg));
      args.push_back(nullptr);
      list_.push_back(&ops_.emplace_back(archload_op_info{
          sizeof(archload_op_info), schema.name.c_str(), schema.text.c_str(), args.data()}));
    }
    list_.push_back(nullptr);
  }
  OpList(const OpList&) = delete;
  OpList& operator=(const OpList&) = delete;

  const archload_op_info* const* data() const { return list_.data(); }

 private:
  const archload_arg_info* describe(const SchemaArg& arg) {
    const archload_value* default_value =
        arg.default_value ? &defaults_.emplace_back(arg.default_value->value()) : nullptr;
    return &args_.emplace_back(archload_arg_info{sizeof(archload_arg_info), arg.tag,
                                                 arg.name.c_str(), arg.written ? 1 : 0,
                                                 arg.optional ? 1 : 0, default_value});
  }

  // Deques, because their elements never move.
  const std::vector<Schema> schemas_;
  std::deque<archload_value> defaults_;
  std::deque<archload_arg_info> args_;
  std::deque<std::vector<const archload_arg_info*>> arg_lists_;
  std::deque<archload_op_info> ops_;
  std::vector<const archload_op_info*> list_;
};

}  // namespace archload::host
