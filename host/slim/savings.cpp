#include "slim/savings.hpp"

#include "os/files.hpp"
#include "slim/variant_folders.hpp"

namespace archload::host::slim {

uint64_t savings_for(const audit::Package& package, Version gpu) {
  const std::set<std::string> unused =
      unused_variant_folders(package.libraries, package.mixed_folders, {gpu});
  uint64_t saved = 0;
  for (const audit::Library& library : package.libraries) {
    if (library.kind != FileKind::kLibrary) continue;
    saved += unused.contains(os::parent_path(library.shown))
                 ? library.bytes
                 : plan_library(library.facts, library.further_containers, {gpu}).removed_bytes;
  }
  return saved;
}

}  // namespace archload::host::slim
