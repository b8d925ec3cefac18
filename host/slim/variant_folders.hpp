// Which variant folders a set of GPUs would never get.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "audit/package.hpp"
#include "slim/library.hpp"

namespace archload::host::slim {

// Folders are named as the libraries' `shown` paths are. A `pinned` one always stays.
std::set<std::string> unused_variant_folders(const std::vector<audit::Library>& libraries,
                                             const std::set<std::string>& pinned, const Gpus& gpus);

}  // namespace archload::host::slim
