// What slimming would take out of one library. Nothing here touches a file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "binary/library_facts.hpp"

namespace archload::host::slim {

using Gpus = std::vector<Version>;

// One container's entries, and those of them that stay.
struct Cut {
  uint64_t container = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  std::vector<Entry> kept{};
};

struct Plan {
  std::vector<Cut> cuts{};  // in the file's order, and apart from each other
  uint64_t removed_bytes = 0;
  uint64_t gap_bytes = 0;  // zeros that lie between its containers already
  std::string caveat{};    // what it leaves whole and why, following the file's name
};

// `further` is what read_further_containers gave.
Plan plan_library(const LibraryFacts& facts, const std::vector<Container>& further,
                  const Gpus& gpus);

}  // namespace archload::host::slim
