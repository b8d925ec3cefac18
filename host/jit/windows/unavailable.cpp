// The source tier where there is none.
#include "jit/jit.hpp"

namespace archload::host {

Judgement judge_source(const Request&, const Candidate&, const Target&, const TryBuilt&) {
  return {Verdict::kNoSourceBuilds, "is source, which archload does not build on Windows",
          "Build it with CMake's archload_add_plugin, or install a built variant."};
}

Build load_source(const Request& request, const Candidate& candidate, const Target& target,
                  const TryBuilt& load) {
  return {judge_source(request, candidate, target, load), ""};
}

}  // namespace archload::host
