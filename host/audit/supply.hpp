// Who supplies each library that a package needs. Nothing installed on this machine counts.
#pragma once

#include "audit/package.hpp"

namespace archload::host::audit {

// Fills in each library's `bundled` and `external`, and reports what nothing supplies. `provided`
// holds globs of the libraries that the process will supply.
std::vector<Problem> trace_dependencies(Package& package, const Strings& provided);

// Whether an RPATH entry is relative to the library, and so moves with it.
bool follows_origin(const std::string& entry);

}  // namespace archload::host::audit
