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

// A section of containers, with only zeros between them. Complete if it was read to its end.
DeviceCode read_containers(const Bytes& bytes, const Extent& section);

// Nothing unless one starts at `at`. `records` counts it and its entries towards the limit.
std::optional<Container> read_container(const Bytes& bytes, uint64_t at, uint64_t end,
                                        uint64_t& records);

// Sets its `zeros_after`, and returns where they end.
uint64_t measure_gap(const Bytes& bytes, Container& container, uint64_t end);

}  // namespace archload::host
