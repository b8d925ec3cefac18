// What a source candidate's text says of it, without compiling it.
#pragma once

#include <string>

#include "base/text.hpp"

namespace archload::host {

// The file itself, or those of a folder that would be compiled.
Strings files_of_source(const std::string& candidate);

// The names that those files give to the macros of plugin.hpp or plugin.h.
Strings plugins_in_source(const std::string& candidate);
Strings ops_in_source(const std::string& candidate);
Strings gpu_only_ops_in_source(const std::string& candidate);

}  // namespace archload::host
