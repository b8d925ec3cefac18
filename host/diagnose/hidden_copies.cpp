#include "diagnose/hidden_copies.hpp"

#include <fmt/core.h>

#include "cuda/catalog.hpp"
#include "dependencies/system.hpp"
#include "os/files.hpp"

namespace archload::host {
namespace {

// Many packages bundle these, and their releases stand in for each other.
const Strings kSharedRuntimes{"libstdc++*",  "libgcc_s*",  "libgomp*",     "libwinpthread*",
                              "libc.so.*",   "libm.so.*",  "libz.so.*",    "vcruntime*.dll",
                              "msvcp*.dll",  "vcomp*.dll", "ucrtbase.dll", "api-ms-*.dll",
                              "python3*.dll"};

}  // namespace

Strings hidden_copies(const DependencyChain& chain) {
  Strings warnings;
  const Dependency& own = chain[0];
  for (const Dependency& bundled :
       Bundle().dependencies_of(own.path, own.facts.linkage, kSharedRuntimes)) {
    const auto used = std::ranges::find(chain, bundled.soname, &Dependency::soname);
    if (bundled.path.empty() || used == chain.end() || used->supplier != Supplier::kAlreadyLoaded ||
        is_cuda_library(bundled.soname) || same_library_name(bundled.soname, kDriverSoname) ||
        os::same_content(bundled.path, used->path)) {
      continue;
    }
    warnings.push_back(fmt::format(
        "{} runs with {}, which this process had loaded, and not with its own {}, which differs. "
        "Give the two different names.",
        own.path, used->path, bundled.path));
  }
  return warnings;
}

}  // namespace archload::host
