// What splitting is asked, as it was typed.
#pragma once

#include <string>

#include "base/text.hpp"

namespace archload::host {

struct SplitOptions {
  std::string path;
  std::string output;
  bool optional = false;  // the device wheels are extras, and not requirements
  Strings excluded;       // globs of libraries to leave whole
};

}  // namespace archload::host
