// Where a library's containers lie, and which of them can be moved.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "binary/elf_file.hpp"
#include "binary/library_facts.hpp"
#include "rewrite/references.hpp"

namespace archload::host::rewrite {

// Why nothing in a library may be changed, following its name; or empty.
std::string reason_to_leave_whole(const LibraryFacts& facts);

struct Slot {
  Container container;
  Part part;
  // nvcc's pointer to it, if nothing else leads there.
  std::optional<Pointer> wrapper{};
  bool is_shared = false;  // the library may read it too, and not only the driver
  bool is_frozen = false;  // it has unfamiliar entries, or something points at its inside

  uint64_t size() const { return container.end() - container.offset; }
};

// Of a library or a fatbin. Throws BadFile. The file must have no reason to be left whole.
struct Layout {
  explicit Layout(const Bytes& file);

  bool can_move(const Slot& slot) const {
    return slot.wrapper || (slot.part == Part::kResources && !resource_pointers.empty());
  }

  const Bytes& bytes;
  bool is_fatbin;
  LibraryFacts facts;
  Version least_driver;          // that it needs whatever the GPU
  std::vector<Slot> slots;       // in the file's order, and apart from each other
  std::unique_ptr<ElfFile> elf;  // null unless its references are known
  std::string obstacle;          // why they are not, following the file's name
  // cuBLASLt and cuDNN keep a table of where each resource starts and ends. These are its pointers,
  // by their address. There are none unless they are all that leads into that section.
  std::vector<Pointer> resource_pointers;
};

}  // namespace archload::host::rewrite
