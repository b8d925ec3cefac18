#include "images/further_containers.hpp"

#include "binary/containers.hpp"
#include "images/embedded.hpp"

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

// With nothing else to vouch for one, a container among other data is fit to be edited only if
// every entry is SASS and starts as its header says.
std::vector<Container> find_containers(const Bytes& bytes, const Extent& section) {
  std::vector<Container> containers = find_embedded(bytes, {section});
  std::erase_if(containers, [&](const Container& container) {
    return container.header_size == 0 || container.offset % kAlignment != 0 ||
           container.has_unknown_entries ||
           !std::ranges::all_of(container.images, [&](const Image& image) {
             return starts_as_declared(bytes, image);
           });
  });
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
