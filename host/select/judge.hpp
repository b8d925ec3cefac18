// Judging a library from its facts. A pure function, so any machine can be simulated on any other.
#pragma once

#include <vector>

#include "binary/library_facts.hpp"
#include "select/report.hpp"
#include "select/request.hpp"

namespace archload::host {

struct Demands {
  const Request& request;
  const Target& target;
  std::string machine = native_machine_name();
  std::vector<Schema> schemas_in_use{};  // of the variants that already serve other devices
};

// Only a certain fact rejects a file. Dependencies are not looked at.
Judgement judge(const LibraryFacts& facts, const Candidate& candidate, const Demands& demands);

// Without a manifest, and for source, the folder decides.
bool folder_implies_fast_math(const std::string& variant);
Judgement fast_math_refused();

// The CUDA version that built it, by its manifest or else the runtime it needs.
std::optional<Version> built_with_cuda(const LibraryFacts& facts);

}  // namespace archload::host
