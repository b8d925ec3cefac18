// Which plugins a search would find.
#pragma once

#include "select/request.hpp"

namespace archload::host {

// Their names, sorted. The request's own name plays no part.
Strings plugin_names(const Request& request);

}  // namespace archload::host
