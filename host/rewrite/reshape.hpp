// Taking the ends of sections out of an ELF file, and adding to it. Code and data keep their
// addresses: a segment with a gap becomes two, and the headers that this takes push the loader's
// own tables into a new segment at the end.
#pragma once

#include <map>
#include <optional>
#include <stdexcept>
#include <string>

#include "binary/elf_file.hpp"
#include "rewrite/collage.hpp"

namespace archload::host::rewrite {

// A library for it to need, and a note for that library to find it by.
struct Addition {
  std::string needed;
  std::string section;  // the note's
  std::string note;
};

// The message follows the file's name.
class CannotReshape : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// `content` is laid out as `elf` is. `sizes` has the new sizes of sections, by their index.
Collage reshape(const ElfFile& elf, Collage content, const std::map<size_t, uint64_t>& sizes,
                const std::optional<Addition>& addition);

// Whether a dynamic entry holds the address of a table that reshaping may move.
bool points_at_table(int64_t tag);

}  // namespace archload::host::rewrite
