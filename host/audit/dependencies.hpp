// Who supplies each library that a package needs. Nothing installed on this machine counts.
#pragma once

#include "audit/package.hpp"
#include "dependencies/system.hpp"

namespace archload::host::audit {

// A machine where this package is all that is installed.
class PackageSystem : public Bundle {
 public:
  PackageSystem(const Package& package, Format format) : Bundle(format), package_(package) {}

  LibraryFacts read(const std::string& path, Depth depth) const override;
  std::string machine_for(const LibraryFacts& facts) const override;

 private:
  bool holds(const std::string& path) const override;

  const Package& package_;
};

// Part of the base system, or of the driver.
bool is_on_every_machine(const std::string& soname);

// Fills in each library's `bundled` and `external`, and reports what nothing supplies. `provided`
// holds globs of the libraries that the process will supply.
std::vector<Problem> trace_dependencies(Package& package, const Strings& provided);

}  // namespace archload::host::audit
