#include "jit/jit.hpp"

namespace archload::host {

Judgement judge_source(const Request&, const Candidate&, const Target&) {
  return {Verdict::kBuildFailed, "is source, which this host cannot build yet"};
}

Build build_source(const Request& request, const Candidate& candidate, const Target& target) {
  return {judge_source(request, candidate, target), ""};
}

}  // namespace archload::host
