// What a check is asked, as it was typed.
#pragma once

#include <optional>
#include <string>

#include "base/text.hpp"

namespace archload::host {

struct CheckOptions {
  std::optional<std::string> path;
  Strings gpus;
  std::optional<std::string> driver;
  Strings excluded;  // globs of packages' names and of files
};

}  // namespace archload::host
