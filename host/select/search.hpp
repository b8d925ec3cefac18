// The search order.
#pragma once

#include <functional>
#include <string>

#include "select/report.hpp"
#include "select/request.hpp"

namespace archload::host {

// The variant folders of the arch tier, best first.
Strings arch_folders(const Target& target, bool precise);

// Gives each candidate to `visit`, in order, until that returns false. Later tiers cost nothing
// until they are reached. A candidate arrives unjudged, unless it is a folder that cannot be read.
// Returns the folders searched.
Strings search(const Request& request, const Target& target,
               const std::function<bool(Candidate)>& visit);

}  // namespace archload::host
