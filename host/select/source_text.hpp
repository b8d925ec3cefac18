// What a source candidate's text says of it, without compiling it.
#pragma once

#include <string>
#include <string_view>

#include "base/text.hpp"

namespace archload::host {

// The file itself, or those of a folder that would be compiled.
Strings files_of_source(const std::string& candidate);

// The first argument of each use of a macro such as "ARCHLOAD_OP" in those files.
Strings names_given_to(std::string_view macro, const std::string& candidate);

}  // namespace archload::host
