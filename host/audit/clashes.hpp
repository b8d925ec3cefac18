// What would go wrong between the variants of one module.
#pragma once

#include "audit/modules.hpp"

namespace archload::host::audit {

std::vector<Problem> check_clashes(const Module& module);

}  // namespace archload::host::audit
