// Loading a library together with the CUDA libraries that the system loader would not find.
#pragma once

#include <optional>
#include <string>

#include "base/verdict.hpp"
#include "binary/linkage.hpp"
#include "os/shared_library.hpp"

namespace archload::host {

struct LoadResult {
  std::optional<os::SharedLibrary> library;  // stays loaded for the life of the process
  Judgement failure;
};

LoadResult load_library(const std::string& path, const Linkage& linkage,
                        const Strings& site_packages);

// Loads only what the system loader would not find, for a file that someone else will open. Warns
// of a dependency that is refused, since the loader will call that one missing.
void preload_dependencies(const std::string& path, const Strings& site_packages);

}  // namespace archload::host
