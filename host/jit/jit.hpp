// The source tier: building a candidate on the spot.
#pragma once

#include <string>

#include "select/report.hpp"
#include "select/request.hpp"

namespace archload::host {

// Whether a source candidate could be built for the target. Builds nothing.
Judgement judge_source(const Request& request, const Candidate& candidate, const Target& target);

struct Build {
  Judgement judgement;
  std::string library;  // when the judgement is ok
};

// The built library, from the cache if it is there.
Build build_source(const Request& request, const Candidate& candidate, const Target& target);

}  // namespace archload::host
