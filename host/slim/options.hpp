// What slimming is asked, as it was typed.
#pragma once

#include <optional>
#include <string>

#include "base/text.hpp"

namespace archload::host {

struct SlimOptions {
  std::string path;
  Strings gpus;
  std::optional<std::string> output;
  bool in_place = false;
  bool dry_run = false;
  bool best = false;
  bool variants = false;
  Strings excluded;        // globs of libraries to leave whole
  Strings may_be_emptied;  // and of those that may lose all their device code
};

}  // namespace archload::host
