// What an audit is asked, as it was typed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"

namespace archload::host {

// For the modules that a glob matches, in place of the general options.
struct ModuleException {
  std::string glob;
  std::optional<Strings> require{};
  std::optional<bool> allow_partial{};
};

struct AuditOptions {
  Strings paths;
  Strings device_wheels;  // taken from the paths, and judged with their host wheels
  Strings require;
  Strings gpus;  // to show, in place of the usual ones
  std::optional<std::string> driver;
  Strings provided;
  Strings excluded;  // globs of libraries
  Strings ignored;   // codes of problems
  std::optional<std::string> baseline;
  bool allow_partial = false;
  bool kernels = false;
  std::vector<ModuleException> exceptions;
  std::optional<std::string> config;  // in place of ./pyproject.toml
  bool no_config = false;
};

}  // namespace archload::host
