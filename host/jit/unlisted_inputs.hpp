// Files that shape a build, though no compiler lists them among those that it read.
#pragma once

#include <string>
#include <string_view>

#include "base/text.hpp"

namespace archload::host {

// The names that code may ask __has_include about, itself or through a macro. Some are no headers.
Strings headers_asked_about(std::string_view code);

// Whether its assembly may bring in a file, which only the assembler can then name.
bool may_embed_files(std::string_view code);

// The files that options name, as in "-specs=FILE" or "@FILE", and those that response files among
// them name.
Strings files_named_in(const Strings& options);

// If the program is a script, the programs that it names, and those that they name.
Strings programs_behind(const std::string& program);

}  // namespace archload::host
