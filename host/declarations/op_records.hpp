// The manifest's records that add to an op: "KEY=OP:VALUE".
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "declarations/schema.hpp"

namespace archload::host {

using Records = std::multimap<std::string_view, std::string_view>;

// Throws HostError, naming the op, for a declaration that is wrong.
void apply_op_records(const Records& records, std::map<std::string, Schema>& ops);

}  // namespace archload::host
