// What an audit is asked, as it was typed.
#pragma once

#include <optional>
#include <string>

#include "base/text.hpp"

namespace archload::host {

struct AuditOptions {
  std::string path;
  Strings require;
  Strings gpus;  // to show, in place of the usual ones
  std::optional<std::string> driver;
  Strings provided;
};

}  // namespace archload::host
