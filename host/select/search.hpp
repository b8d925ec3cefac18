// The search order.
#pragma once

#include <functional>
#include <string>

#include "dependencies/system.hpp"
#include "select/kind.hpp"

namespace archload::host {

// The variant folders of the arch tier, best first.
Strings arch_folders(const Target& target, bool precise);

enum class Reach { kEverywhere, kRootsOnly };

// Gives each candidate to `visit`, in order, until that returns false. Later tiers cost nothing
// until they are reached. A candidate arrives unjudged, unless it is a folder that cannot be read.
// Returns the folders searched.
Strings search(const Request& request, const Kind& kind, const System& system, const Target& target,
               const std::function<bool(Candidate)>& visit, Reach reach = Reach::kEverywhere);

// Every compiled file of a kind under the request's roots, whichever target it is for.
std::vector<Candidate> files_under_roots(const Request& request, const Kind& kind, Format format);

// Every source candidate under them, likewise.
Strings sources_under_roots(const Request& request);

// The roots in order: each of ARCHLOAD_PATH, then the application's or else the default.
Strings all_roots(const Request& request);

}  // namespace archload::host
