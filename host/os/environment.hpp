// Environment values, as people type them.
#pragma once

#include <string>

#include "base/text.hpp"

namespace archload::host {

// 1, true, on or yes, and their opposites, in any case. Throws for anything else.
bool switch_from_environment(const char* variable, bool if_unset);

// Absolute, with a leading `~` expanded; empty if the variable is unset.
std::string folder_from_environment(const char* variable);

// The same for a list separated as PATH is. Empty entries are dropped.
Strings folders_from_environment(const char* variable);

}  // namespace archload::host
