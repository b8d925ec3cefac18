// --require: the GPUs that a release must serve.
#pragma once

#include "audit/modules.hpp"

namespace archload::host::audit {

struct Requirement {
  std::string module;        // empty: every module that serves GPUs
  std::optional<Arch> arch;  // none: the CPU
};

// Each text is "[NAME=]sm80,sm90a". Throws ARCHLOAD_INVALID_ARGUMENT.
std::vector<Requirement> parse_requirements(const Strings& texts);

std::vector<Problem> check_requirements(const Package& package, const std::vector<Module>& modules,
                                        const std::vector<Requirement>& requirements,
                                        std::optional<Version> driver);

}  // namespace archload::host::audit
