// Whether a wheel keeps what its tags promise.
#pragma once

#include "audit/package.hpp"

namespace archload::host::audit {

std::vector<Problem> check_tags(const Package& package, const Wheel& wheel);

}  // namespace archload::host::audit
