// Device code that makes a package larger than it need be.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "audit/modules.hpp"

namespace archload::host::audit {

// Bytes by file.
struct Waste {
  // For GPUs that get another variant, or SASS 90 beside the 90a that 9.0 takes instead.
  std::map<std::string, uint64_t> never_used{};
  std::map<std::string, uint64_t> uncompressed{};
};

Waste find_waste(const Package& package, const std::vector<Module>& modules);

}  // namespace archload::host::audit
