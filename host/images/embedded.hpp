// Device code among other data, which a program hands to the driver by itself.
#pragma once

#include <vector>

#include "binary/images.hpp"
#include "binary/object_file.hpp"

namespace archload::host {

// Containers, and as one container each, bare cubins and PTX texts. Where a limit cuts the search
// short, the last container is an unknown one.
std::vector<Container> find_embedded(const Bytes& bytes, const std::vector<Extent>& data);

// For a cubin or a PTX text at that place. These throw BadFile.
Container cubin_as_container(const Bytes& bytes, uint64_t at, uint64_t most);
Container ptx_as_container(const Bytes& bytes, uint64_t at, uint64_t size);

// Adds what a program picks from by itself. A container for several GPUs is a unit. Those for one
// GPU each are taken for alternatives, and make one unit together.
void add_as_units(DeviceCode& code, const std::vector<Container>& embedded);

}  // namespace archload::host
