#include "binary/images.hpp"

#include <map>
#include <set>

#include "binary/elf_file.hpp"
#include "binary/limits.hpp"

namespace archload::host {
namespace {

struct ContainerHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t entries_size;
};

struct EntryHeader {
  uint16_t kind;
  uint16_t unused_2;
  uint32_t header_size;
  uint64_t payload_size;
  uint64_t unused_16;
  uint16_t minor;
  uint16_t major;
  uint32_t arch;
  uint64_t unused_32;
  uint64_t flags;
};
static_assert(offsetof(EntryHeader, arch) == 28 && offsetof(EntryHeader, flags) == 40);

struct Wrapper {
  uint32_t magic;
  uint32_t version;
  uint64_t container;
  uint64_t unused;
};

constexpr uint32_t kContainerMagic = 0xBA55ED50;
constexpr uint32_t kWrapperMagic = 0x466243B1;
constexpr uint32_t kOrdinaryWrapper = 1;
constexpr uint32_t kLinkedWrapper = 2;
constexpr uint16_t kPtxEntry = 1;
constexpr uint16_t kSassEntry = 2;
constexpr uint64_t kZstdFlag = 0x8000;
constexpr uint64_t kExactArchFlag = 0x100000;
constexpr uint64_t kFamilyArchFlag = 0x200000;

std::optional<Image> image_of(const EntryHeader& entry) {
  if ((entry.kind != kPtxEntry && entry.kind != kSassEntry) || entry.arch < 10 ||
      entry.arch > 999) {
    return std::nullopt;
  }
  Image image{.kind = entry.kind == kPtxEntry ? ImageKind::kPtx : ImageKind::kSass,
              .arch = {{static_cast<int>(entry.arch / 10), static_cast<int>(entry.arch % 10)}},
              .isa = {entry.major, entry.minor},
              .zstd = (entry.flags & kZstdFlag) != 0,
              .bytes = entry.payload_size};
  if ((entry.flags & kFamilyArchFlag) != 0) image.arch.suffix = 'f';
  if ((entry.flags & kExactArchFlag) != 0) image.arch.suffix = 'a';
  return image;
}

Container read_container(const Bytes& bytes, uint64_t at, uint64_t end, uint64_t& records) {
  Container container;
  while (end - at >= sizeof(EntryHeader) && ++records <= limits::kImages) {
    const auto entry = bytes.read<EntryHeader>(at);
    if (entry.header_size < sizeof entry || entry.header_size > end - at ||
        entry.payload_size > end - at - entry.header_size) {
      break;
    }
    if (const std::optional<Image> image = image_of(entry)) {
      container.images.push_back(*image);
    } else {
      container.has_unknown_entries = true;
    }
    at += entry.header_size + entry.payload_size;
  }
  if (at != end) container.has_unknown_entries = true;
  return container;
}

// The pointers at these addresses. Some linkers leave them to relocations alone.
std::set<uint64_t> relocated_pointers(const ElfFile& elf, const std::set<uint64_t>& addresses) {
  std::set<uint64_t> pointers;
  const Elf64_Shdr* table = elf.section(".rela.dyn");
  if (table == nullptr || addresses.empty()) return pointers;
  const uint64_t count = std::min(table->sh_size / sizeof(Elf64_Rela), limits::kRelocations);
  for (uint64_t index = 0; index < count && pointers.size() < addresses.size(); ++index) {
    const auto entry = elf.bytes().read<Elf64_Rela>(table->sh_offset + index * sizeof(Elf64_Rela));
    if (addresses.contains(entry.r_offset)) pointers.insert(static_cast<uint64_t>(entry.r_addend));
  }
  return pointers;
}

// The addresses of containers that hold no kernels, or nothing if the wrappers are unfamiliar.
std::optional<std::set<uint64_t>> find_link_stubs(const ElfFile& elf) {
  const Elf64_Shdr* wrappers = elf.section(".nvFatBinSegment");
  if (wrappers == nullptr || wrappers->sh_size / sizeof(Wrapper) > limits::kImages) {
    return std::nullopt;
  }
  std::set<uint64_t> stubs;
  std::set<uint64_t> unresolved;
  for (uint64_t at = 0; at + sizeof(Wrapper) <= wrappers->sh_size; at += sizeof(Wrapper)) {
    const auto wrapper = elf.bytes().read<Wrapper>(wrappers->sh_offset + at);
    if (wrapper.magic != kWrapperMagic) return std::nullopt;
    if (wrapper.version == kOrdinaryWrapper) continue;
    if (wrapper.version != kLinkedWrapper) return std::nullopt;
    if (wrapper.container != 0) {
      stubs.insert(wrapper.container);
    } else {
      unresolved.insert(wrappers->sh_addr + at + offsetof(Wrapper, container));
    }
  }
  // With relocatable device code, the linked container is the one that holds the kernels.
  if (elf.section("__nv_relfatbin") != nullptr) return std::set<uint64_t>{};
  stubs.merge(relocated_pointers(elf, unresolved));
  return stubs;
}

}  // namespace

DeviceCode read_device_code(const ElfFile& elf) {
  DeviceCode code;
  const Elf64_Shdr* section = elf.section(".nv_fatbin");
  if (section == nullptr || section->sh_size == 0) return code;
  const std::optional<std::set<uint64_t>> stubs = find_link_stubs(elf);

  const uint64_t end = section->sh_offset + section->sh_size;
  uint64_t at = section->sh_offset;
  uint64_t records = 0;
  while (end - at >= sizeof(ContainerHeader)) {
    if (++records > limits::kImages) return code;
    const auto header = elf.bytes().read<ContainerHeader>(at);
    if (header.magic == 0) {  // padding up to the next container's alignment
      at += sizeof header.magic;
      continue;
    }
    if (header.magic != kContainerMagic || header.version != 1 ||
        header.header_size < sizeof header || header.header_size > end - at ||
        header.entries_size > end - at - header.header_size) {
      return code;
    }
    const uint64_t entries = at + header.header_size;
    Container container =
        read_container(elf.bytes(), entries, entries + header.entries_size, records);
    container.link_stub = stubs && stubs->contains(section->sh_addr + (at - section->sh_offset));
    code.containers.push_back(std::move(container));
    at = entries + header.entries_size;
  }
  code.complete = stubs.has_value();
  return code;
}

std::vector<ImageGroup> group_images(const DeviceCode& code) {
  std::map<std::pair<ImageKind, Arch>, ImageGroup> groups;
  for (const Container& container : code.containers) {
    for (const Image& image : container.images) {
      ImageGroup& group =
          groups.try_emplace({image.kind, image.arch}, ImageGroup{image.kind, image.arch})
              .first->second;
      ++group.count;
      group.bytes += image.bytes;
    }
  }
  std::vector<ImageGroup> sorted;
  sorted.reserve(groups.size());
  for (const auto& [key, group] : groups) sorted.push_back(group);
  return sorted;
}

std::string describe_images(const DeviceCode& code) {
  std::map<ImageKind, std::set<Arch>> present;
  for (const Container& container : code.containers) {
    if (container.link_stub) continue;
    for (const Image& image : container.images) present[image.kind].insert(image.arch);
  }
  Strings kinds;
  for (const auto& [kind, archs] : present) {
    Strings names;
    for (const Arch& arch : archs) names.push_back(arch.text());
    kinds.push_back((kind == ImageKind::kSass ? "SASS " : "PTX ") + join(names, ", "));
  }
  return kinds.empty() ? "no device code" : join(kinds, " and ");
}

}  // namespace archload::host
