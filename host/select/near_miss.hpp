// Why nothing was found, when the cause is a slip that can be seen from the roots.
#pragma once

#include <string>

#include "select/request.hpp"

namespace archload::host {

// The slip and its remedy, or empty.
std::string find_near_miss(const Request& request);

}  // namespace archload::host
