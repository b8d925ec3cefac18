// Whether each package of an environment will run on a GPU. None of its code runs.
#pragma once

#include <string>
#include <vector>

#include "check/inventory.hpp"
#include "check/options.hpp"
#include "check/outcome.hpp"
#include "check/owners.hpp"

namespace archload::host::checking {

struct CheckedPackage {
  Owner owner;
  Fate fate;
  std::string cause;  // a sentence; empty if it runs
  std::string remedy;
  Strings files;  // that hold its device code
};

struct Check {
  std::string folder;
  std::vector<Target> targets;
  std::vector<CheckedPackage> packages;  // the worst first, each by its worst target
  std::vector<UnreadFile> unread;
};

// Throws HostError.
Check run_check(const CheckOptions& options);

}  // namespace archload::host::checking
