// The layout of NVIDIA's containers and their entries, which is the same in ELF and PE.
#pragma once

#include <cstdint>
#include <vector>

#include "binary/images.hpp"
#include "binary/object_file.hpp"

namespace archload::host {

inline constexpr uint32_t kContainerMagic = 0xBA55ED50;

struct ContainerHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t entries_size;
};

// The part that every entry has.
struct EntryHeader {
  uint16_t kind;
  uint16_t unused_2;
  uint32_t header_size;  // in a --concat entry's list: where the image starts, once unpacked
  uint64_t payload_size;
  uint32_t compressed_size;
  uint32_t options_offset;
  uint16_t minor;
  uint16_t major;
  uint32_t arch;
  uint32_t name_offset;
  uint32_t name_size;
  uint64_t flags;
};
static_assert(offsetof(EntryHeader, arch) == 28 && offsetof(EntryHeader, flags) == 40);

struct TextPlace {
  uint32_t offset;
  uint32_t size;
};

inline constexpr uint64_t kFullHeaderSize = 64;

inline constexpr uint16_t kPtxEntry = 1;
inline constexpr uint16_t kSassEntry = 2;
inline constexpr uint16_t kConcatEntry = 0x100;
inline constexpr uint64_t kLz4Flag = 0x2000;
inline constexpr uint64_t kZstdFlag = 0x8000;
inline constexpr uint64_t kExactArchFlag = 0x100000;
inline constexpr uint64_t kFamilyArchFlag = 0x200000;

// A section of containers, with only zeros between them. Complete if it was read to its end.
DeviceCode read_containers(const Bytes& bytes, const Extent& section);

// Nothing unless one starts at `at`. `records` counts it and its entries towards the limit.
std::optional<Container> read_container(const Bytes& bytes, uint64_t at, uint64_t end,
                                        uint64_t& records);

// Sets its `zeros_after`, and returns where they end.
uint64_t measure_gap(const Bytes& bytes, Container& container, uint64_t end);

}  // namespace archload::host
