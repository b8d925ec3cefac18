// What the readers of device code need of a library, whether it is ELF or PE.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "binary/bytes.hpp"

namespace archload::host {

enum class Part {
  kContainers,
  kWrappers,
  kRelocatableContainers,
  kUnitNames,
  kResources,
  kRocmCode,
  kSyclCode,
  kManifest
};

// PE keeps the first eight characters, and has a shorter name for the manifest.
constexpr std::string_view section_name(Part part) {
  constexpr std::string_view kNames[] = {".nv_fatbin",     ".nvFatBinSegment",  "__nv_relfatbin",
                                         "__nv_module_id", ".cask_resource",    ".hip_fatbin",
                                         ".tgtimg",        ".archload.manifest"};
  return kNames[static_cast<int>(part)];
}

// It lies within the file.
struct Extent {
  uint64_t offset = 0;
  uint64_t size = 0;
  uint64_t address = 0;  // as the file's own pointers give it
};

class ObjectFile {
 public:
  virtual ~ObjectFile() = default;

  virtual const Bytes& bytes() const = 0;
  virtual std::optional<Extent> find(Part part) const = 0;
  // Whatever is loaded and is not code.
  virtual std::vector<Extent> data() const = 0;
  virtual std::optional<uint64_t> offset_of_address(uint64_t address) const = 0;

  // The pointers at these addresses, for linkers that leave them to relocations alone.
  virtual std::set<uint64_t> relocated_pointers(const std::set<uint64_t>&) const { return {}; }
};

}  // namespace archload::host
