// The layout of NVIDIA's containers and their entries, which is the same in ELF and PE.
#pragma once

#include <cstdint>
#include <vector>

#include "binary/images.hpp"
#include "binary/object_file.hpp"

namespace archload::host {

struct ContainerHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t entries_size;
};

// A section of containers, with only zeros between them. Complete if it was read to its end.
DeviceCode read_containers(const Bytes& bytes, const Extent& section);

// The containers that lie among other data. With nothing else to vouch for one, it counts only if
// every entry is SASS and starts as its header says.
std::vector<Container> find_containers(const Bytes& bytes, const Extent& section);

}  // namespace archload::host
