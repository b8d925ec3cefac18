// Judging a library from its facts. A pure function, so any machine can be simulated on any other.
#pragma once

#include <optional>
#include <string>

#include "binary/library_facts.hpp"
#include "cuda/coverage.hpp"
#include "select/report.hpp"
#include "select/request.hpp"

namespace archload::host {

struct Demands {
  const Request& request;
  const Target& target;
  ImageSwitches switches{};
  Format format = kNativeFormat;
};

// Why it is not a sound library for that processor, if it is not.
std::optional<Judgement> check_file(const LibraryFacts& facts, const std::string& machine);

// Why `code`, which is the file's, cannot run on the target's GPU, if that is certain.
std::optional<Judgement> check_gpu_code(const LibraryFacts& facts, const DeviceCode& code,
                                        const std::string& path, const Target& target);

// Only a certain fact rejects a file. Dependencies are not looked at.
Judgement judge(const LibraryFacts& facts, const Candidate& candidate, const Demands& demands);

// Without a manifest, and for source, the folder decides.
bool folder_implies_fast_math(const std::string& variant);
Judgement fast_math_refused();

// The CUDA version that built it, by its manifest, the runtime it needs, or else its name.
std::optional<Version> built_with_cuda(const LibraryFacts& facts, const std::string& path = "");

}  // namespace archload::host
