// Loading a library together with the CUDA libraries that the system loader would not find.
#pragma once

#include <optional>
#include <string>

#include "base/verdict.hpp"
#include "binary/linkage.hpp"
#include "os/shared_library.hpp"

namespace archload::host {

// Loads those dependencies for good. Fails only for one that would crash the loader.
std::optional<Judgement> preload_dependencies(const std::string& path, const Linkage& linkage,
                                              const Strings& site_packages);

// The cause behind the loader's words, from the whole chain of dependencies.
Judgement explain_loader_error(const std::string& path, const Linkage& linkage,
                               const Strings& site_packages, const std::string& loader_words);

struct LoadResult {
  std::optional<os::SharedLibrary> library;  // stays loaded for the life of the process
  Judgement failure;
};

LoadResult load_library(const std::string& path, const Linkage& linkage,
                        const Strings& site_packages);

}  // namespace archload::host
