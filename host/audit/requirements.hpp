// --require: the GPUs that a release must serve.
#pragma once

#include "audit/gpu_lists.hpp"
#include "audit/modules.hpp"

namespace archload::host::audit {

struct Requirement {
  std::string module;  // empty: every module that serves GPUs
  ListedGpu gpu;
};

struct Terms {
  std::optional<Version> driver;
  bool allow_partial = false;
};

// Each text is "[NAME=]" and a list of GPUs. Throws ARCHLOAD_INVALID_ARGUMENT.
std::vector<Requirement> parse_requirements(const Strings& texts);

std::vector<Problem> check_requirements(const Package& package, const std::vector<Module>& modules,
                                        const std::vector<Requirement>& requirements,
                                        const Terms& terms);

}  // namespace archload::host::audit
