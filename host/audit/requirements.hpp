// --require: the GPUs that a release must serve.
#pragma once

#include "audit/gpu_lists.hpp"
#include "audit/modules.hpp"
#include "audit/options.hpp"

namespace archload::host::audit {

struct Requirement {
  std::string module;  // empty: every module that serves GPUs
  ListedGpu gpu;
  const ModuleException* exception = nullptr;  // that it comes from; `module` is then a glob
};

// Each text of --require is "[NAME=]" and a list of GPUs. Throws ARCHLOAD_INVALID_ARGUMENT.
std::vector<Requirement> parse_requirements(const AuditOptions& options);

std::vector<Problem> check_requirements(const Package& package, const std::vector<Module>& modules,
                                        const std::vector<Requirement>& requirements,
                                        const AuditOptions& options, std::optional<Version> driver);

}  // namespace archload::host::audit
