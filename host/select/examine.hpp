// The facts that a file is judged by.
#pragma once

#include <string>

#include "dependencies/system.hpp"

namespace archload::host {

struct Facts : LibraryFacts {
  // For a file with no device code of its own: the bundled libraries whose code stands in for it.
  Strings code_from{};
};

Facts examine(const std::string& path, const System& system);

// Adds a bundled library's code, unless that is one of NVIDIA's, which serve each GPU with only
// some of their containers. Returns whether it had any.
bool add_bundled_code(DeviceCode& code, const std::string& path, const DeviceCode& more);

}  // namespace archload::host
