// Which GPUs a library, a folder or a wheel serves, and what is wrong with it. None of its code
// runs, and the answer is the same on every machine.
#pragma once

#include "audit/modules.hpp"
#include "audit/options.hpp"

namespace archload::host::audit {

struct Selection {
  Module module;
  std::vector<Choice> choices;  // one for each of the audit's targets
};

struct Audit {
  Package package;
  std::vector<Target> targets{};  // the CPU comes last
  std::vector<Selection> selections{};
  std::optional<Version> least_driver{};
  std::optional<Version> least_glibc{};
  std::vector<ImageGroup> images{};  // of all libraries together
  std::vector<Problem> problems{};   // errors first
};

// Throws HostError if the path cannot be audited at all.
Audit run_audit(const AuditOptions& options);

}  // namespace archload::host::audit
