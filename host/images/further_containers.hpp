// Containers outside the section of those that a library registers.
#pragma once

#include <vector>

#include "binary/images.hpp"

namespace archload::host {

// The containers that the library does not register as its kernels, but from which the driver picks
// all the same: the units of relocatable code, and cuBLASLt's and cuDNN's resources.
std::vector<Container> read_further_containers(const ObjectFile& file);

}  // namespace archload::host
