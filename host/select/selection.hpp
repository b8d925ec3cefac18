// The one walk over candidates, behind every command and API that picks a file.
#pragma once

#include <span>

#include "dependencies/system.hpp"
#include "select/kind.hpp"

namespace archload::host {

// The winner serves every target. The search order is that of the first. After a plugin that wins,
// the report has the candidates that could add an op to it, or take a call that it declines.
Report select(const Request& request, Kind& kind, const System& system,
              std::span<const Target> targets, Mode mode);

inline Report select(const Request& request, Kind& kind, const System& system, const Target& target,
                     Mode mode) {
  return select(request, kind, system, {&target, 1}, mode);
}

// One step of that walk, for a file that no search found.
Judgement try_candidate(const Candidate& candidate, const Request& request, Kind& kind,
                        const System& system, std::span<const Target> targets, Mode mode);

// Lists the other candidates that come after the chosen one.
void add_untried(const Request& request, const Kind& kind, const System& system, Report& report);

}  // namespace archload::host
