#include "images/further_containers.hpp"

#include "binary/containers.hpp"
#include "binary/limits.hpp"

namespace archload::host {
namespace {

constexpr uint64_t kAlignment = 8;

bool starts_as_declared(const Bytes& bytes, const Image& image) {
  const Entry& entry = image.entry;
  if (image.kind != ImageKind::kSass || entry.payload_size < 4) return false;
  const std::string start = bytes.read_text(entry.offset + entry.header_size, 4);
  if (entry.compression == Compression::kZstd) return start == "\x28\xb5\x2f\xfd";
  return entry.compression == Compression::kNone && start == "\177ELF";
}

// The next aligned magic number from `at`, or `end`.
uint64_t find_magic(const Bytes& bytes, uint64_t at, uint64_t end) {
  constexpr uint64_t kChunk = 16 << 10;
  constexpr std::string_view kMagic = "\x50\xed\x55\xba";
  for (at = (at + kAlignment - 1) / kAlignment * kAlignment; at < end; at += kChunk) {
    const std::string chunk = bytes.read_text(at, std::min(kChunk, end - at));
    for (size_t found = chunk.find(kMagic); found != std::string::npos;
         found = chunk.find(kMagic, found + 1)) {
      if (found % kAlignment == 0) return at + found;
    }
  }
  return end;
}

// With nothing else to vouch for one, a container among other data counts only if every entry is
// SASS and starts as its header says.
std::vector<Container> find_containers(const Bytes& bytes, const Extent& section) {
  std::vector<Container> containers;
  const uint64_t end = section.offset + std::min(section.size, limits::kSectionBytes);
  uint64_t records = 0;
  uint64_t at = section.offset;
  while ((at = find_magic(bytes, at, end)) != end && records < limits::kImages) {
    std::optional<Container> container = read_container(bytes, at, end, records);
    at = container ? measure_gap(bytes, *container, end) : at + kAlignment;
    if (container && !container->has_unknown_entries &&
        std::all_of(container->images.begin(), container->images.end(),
                    [&](const Image& image) { return starts_as_declared(bytes, image); })) {
      containers.push_back(std::move(*container));
    }
  }
  return containers;
}

}  // namespace

std::vector<Container> read_further_containers(const ObjectFile& file) {
  std::vector<Container> containers;
  if (const std::optional<Extent> section = file.find(Part::kResources)) {
    containers = find_containers(file.bytes(), *section);
  }
  if (const std::optional<Extent> section = file.find(Part::kRelocatableContainers)) {
    const DeviceCode units = read_containers(file.bytes(), *section);
    if (units.complete) {
      containers.insert(containers.end(), units.containers.begin(), units.containers.end());
    }
  }
  return containers;
}

}  // namespace archload::host
