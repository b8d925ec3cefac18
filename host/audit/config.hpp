// A gate's options in pyproject.toml.
#pragma once

#include <string>

#include "audit/options.hpp"

namespace archload::host::audit {

// Fills in from [tool.archload.audit] what the command line has left unset. Returns the file's
// name, or empty if none was used. Throws ARCHLOAD_INVALID_ARGUMENT.
std::string apply_config(AuditOptions& options);

}  // namespace archload::host::audit
