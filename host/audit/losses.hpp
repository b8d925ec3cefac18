// What one audit has and a later one lacks. Both are given as their JSON, and files that are
// `excluded` now are not missed. These throw Json::exception for what is not an audit.
#pragma once

#include <vector>

#include "base/json.hpp"
#include "base/problem.hpp"
#include "base/text.hpp"

namespace archload::host::audit {

// Takes the two "selection" lists. Returns whether the earlier one served any of these GPUs.
bool find_lost_gpus(const Json& before, const Json& now, const Strings& gpus,
                    const Strings& excluded, std::vector<Problem>& problems);

// A dependency may go once nothing needs it.
Strings find_lost_libraries(const Json& before, const Json& now, const Strings& excluded);

void find_lost_kernels(const Json& before, const Json& now, const Strings& gpus,
                       const Strings& excluded, std::vector<Problem>& problems);

}  // namespace archload::host::audit
