// Where an environment's files are.
#pragma once

#include <optional>
#include <string>

#include "base/text.hpp"

namespace archload::host::checking {

struct Environment {
  Strings folders{};      // real paths; files are shown relative to the first
  bool is_image = false;  // a whole system, to which this machine adds nothing but the driver
};

// Without a path: the active one, else the one that archload is installed in, else that of the
// python on PATH. Throws ARCHLOAD_INVALID_ARGUMENT.
Environment find_environment(const std::optional<std::string>& path);

}  // namespace archload::host::checking
