// What only a compressed cubin's content tells, and a loader therefore cannot know.
#pragma once

#include <vector>

#include "binary/bytes.hpp"
#include "binary/library_facts.hpp"

namespace archload::host {

// Adds the toolkit to `facts`, and returns its code as the driver would see it on these GPUs.
DeviceCode with_unpacked_facts(const Bytes& file, LibraryFacts& facts,
                               const std::vector<Version>& gpus);

}  // namespace archload::host
