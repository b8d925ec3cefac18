// Cubins, fatbins and PTX files, from which a package picks by rules of its own.
#pragma once

#include <vector>

#include "audit/library.hpp"

namespace archload::host::audit {

// Replaces those of each folder by one entry. Files whose paths differ only in an architecture or
// an extension are alternatives, and make one unit of it.
void gather_loose_files(std::vector<Library>& libraries);

}  // namespace archload::host::audit
