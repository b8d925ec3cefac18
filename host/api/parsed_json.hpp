// An op's declarations as the host has parsed them, so that no bridge parses them again.
#pragma once

#include <string>

#include "declarations/schema.hpp"

namespace archload::host {

// docs/reference/abi.md has the format.
std::string parsed_json(const Schema& op);

}  // namespace archload::host
