// Which GPUs a library, a folder or a wheel serves, and what is wrong with it. None of its code
// runs, and the answer is the same on every machine.
#pragma once

#include "audit/choice.hpp"
#include "audit/options.hpp"
#include "audit/waste.hpp"

namespace archload::host::audit {

struct Selection {
  Module module;
  std::vector<Choice> choices;  // one for each of the audit's targets
};

struct Audit {
  Package package;
  std::vector<Target> targets{};    // the CPU comes last
  std::vector<Version> unlikely{};  // Jetson's GPUs, for a package that no Jetson could load
  std::vector<Selection> selections{};
  std::vector<std::set<const Library*>> used{};  // by each target
  std::optional<Version> least_driver{};
  std::optional<Version> least_glibc{};
  std::vector<ImageGroup> images{};  // of all libraries together
  Waste waste{};
  std::vector<Problem> problems{};  // the most important first
  std::vector<Problem> ignored{};

  // These take a target's index. Text leaves out the CPU's column and the unlikely GPUs.
  bool is_shown(size_t target) const;
  // Whether the target gets the library, or one that needs it.
  bool uses(size_t target, const Library& library) const { return used[target].contains(&library); }
};

// Throws HostError if the path cannot be audited at all.
Audit run_audit(const std::string& path, const AuditOptions& options);

}  // namespace archload::host::audit
