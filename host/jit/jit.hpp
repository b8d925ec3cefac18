// The source tier: building a candidate on the spot. Failures are verdicts; only os::Interrupted is
// thrown.
#pragma once

#include <string>

#include "select/kind.hpp"

namespace archload::host {

// Whether a source candidate could be built for the target. Builds nothing. One that is in the
// cache gets the verdict that `judge_built` gives its library.
Judgement judge_source(const Request& request, const Candidate& candidate, const Target& target,
                       const TryBuilt& judge_built);

struct Build {
  Judgement judgement;
  std::string library;    // when the judgement is ok
  bool may_pass = false;  // the failure is not to be remembered, as with a full disk
  // Of all that went into the library. Its own bytes differ from one build to the next.
  std::string source_digest{};
};

// Gives `load` the built library, from the cache if it is there, and returns its judgement. A
// library that leaves the cache before it is loaded is built again.
Build load_source(const Request& request, const Candidate& candidate, const Target& target,
                  const TryBuilt& load);

// Beyond the best image for the target.
struct WantedImages {
  std::optional<Arch> sass{};  // instead of it
  bool with_ptx = false;
};

struct Prebuilt {
  Judgement judgement;
  std::string bytes;  // of the library, when the judgement is ok
};

// Builds a library to keep elsewhere, and leaves the cache alone. Not on Windows.
Prebuilt build_ahead(const Request& request, const Candidate& candidate, const Target& target,
                     const WantedImages& wanted);

}  // namespace archload::host
