// NAME.build.json: what a source candidate needs besides its files.
#pragma once

#include <string>

#include "base/text.hpp"

namespace archload::host {

struct BuildSettings {
  std::string base{};  // relative paths start here
  Strings include_dirs{};
  Strings flags{};
  Strings cuda_flags{};
  Strings libraries{};
};

// Throws BuildError.
BuildSettings read_build_file(const std::string& path);

}  // namespace archload::host
