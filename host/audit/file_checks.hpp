// What can be wrong with one library, or with where it lies.
#pragma once

#include "audit/modules.hpp"

namespace archload::host::audit {

std::vector<Problem> check_files(const Package& package, const std::vector<Module>& modules);

}  // namespace archload::host::audit
