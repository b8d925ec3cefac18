// A library's chain of dependencies, resolved as the system loader would, without loading anything.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "binary/library_facts.hpp"

namespace archload::host {

struct DependencyRules {
  Strings site_packages{};
  Strings provided{};  // globs of the libraries that count as present
  // Pass over what this process has loaded, which is all that a load needs to know. Otherwise those
  // are read too, for the versions that they define.
  bool skip_loaded = false;
};

struct Dependency {
  std::string soname{};
  std::string path{};  // empty if it is missing or was passed over
  std::string via{};   // "already-loaded", "rpath", "loader", "provided", "unknown", "pip", ...
  size_t needed_by = 0;
  LibraryFacts facts{};
  Strings folders_tried{};  // for a missing one

  bool missing() const { return via.empty(); }
  // The system loader would not find this very file by itself.
  bool needs_preloading() const;
};

// Breadth first, as the loader goes. The first entry is the library itself.
using DependencyChain = std::vector<Dependency>;

DependencyChain resolve_dependencies(const std::string& path, const Linkage& linkage,
                                     const DependencyRules& rules);

}  // namespace archload::host
