// What a table of kernels says, in words.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "audit/audit.hpp"

namespace archload::host::audit {

// Each family of kernels with how many of `names` it has, the largest first.
std::vector<std::pair<std::string, size_t>> count_by_family(const Strings& names);

// "marlin::Marlin (480), fill (2) and 7 more"
std::string describe_families(const Strings& names);

// Empty kernels on any GPU that gets a file, and missing ones on the `required` GPUs.
std::vector<Problem> check_kernels(const Audit& audit, const std::vector<Version>& required);

}  // namespace archload::host::audit
