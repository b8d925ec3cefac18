#include "slim/savings.hpp"

#include "cuda/coverage.hpp"
#include "os/files.hpp"
#include "rewrite/entries.hpp"
#include "slim/variant_folders.hpp"

namespace archload::host::slim {
namespace {

uint64_t unusable_bytes(const audit::Library& library, Version gpu) {
  if (!rewrite::reason_to_leave_whole(library.facts).empty()) return 0;
  uint64_t bytes = 0;
  for (const auto* containers : {&library.facts.code.containers, &library.further_containers}) {
    for (const Container& container : *containers) {
      if (container.has_unknown_entries) continue;
      rewrite::Entries unusable = rewrite::entries_of(container);
      for (const Image& image : container.images) {
        if (may_run(image, gpu)) unusable.erase(image.entry.offset);
      }
      for (const auto& [offset, entry] : unusable) bytes += entry.size();
    }
  }
  return bytes;
}

}  // namespace

uint64_t savings_for(const audit::Package& package, Version gpu) {
  const std::set<std::string> unused =
      unused_variant_folders(package.libraries, package.mixed_folders, {gpu});
  uint64_t saved = 0;
  for (const audit::Library& library : package.libraries) {
    if (library.kind != FileKind::kLibrary || library.packs) continue;
    const bool dropped = unused.contains(os::parent_path(library.shown));
    saved += dropped ? library.bytes : unusable_bytes(library, gpu);
  }
  return saved;
}

}  // namespace archload::host::slim
