// The codes of an audit's problems. docs/packagers/audit.md explains them.
#pragma once

#include <vector>

#include "base/problem.hpp"
#include "base/text.hpp"

namespace archload::host::audit {

// Throws ARCHLOAD_INVALID_ARGUMENT for one that no problem has.
Strings parse_codes(const Strings& typed);

bool is_of_unusable_file(const Problem& problem);

// Errors first, and within each severity what hurts users most.
void sort_by_importance(std::vector<Problem>& problems);

}  // namespace archload::host::audit
