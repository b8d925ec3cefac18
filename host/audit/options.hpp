// What an audit is asked, as it was typed.
#pragma once

#include <optional>
#include <string>

#include "base/text.hpp"

namespace archload::host {

struct AuditOptions {
  Strings paths;
  Strings require;
  Strings gpus;  // to show, in place of the usual ones
  std::optional<std::string> driver;
  Strings provided;
  Strings excluded;  // globs of libraries
  Strings ignored;   // codes of problems
  std::optional<std::string> baseline;
  bool allow_partial = false;
  bool kernels = false;
};

}  // namespace archload::host
