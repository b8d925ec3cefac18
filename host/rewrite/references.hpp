// Everything in an ELF library that leads into one of its sections.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "binary/elf_file.hpp"

namespace archload::host::rewrite {

// A word that the system loader sets to the library's base plus `target`.
struct Pointer {
  uint64_t address = 0;  // of the word
  uint64_t target = 0;
  std::vector<uint64_t> copies{};  // the offsets in the file that hold `target`
};

struct References {
  std::vector<Pointer> pointers{};
  std::set<uint64_t> fixed{};  // addresses that symbols and instructions give
};

// Why the library's references cannot be found, following its name; or empty.
std::string why_references_are_unknown(const ElfFile& elf);

// Those that lead into the `sections`. Code has data among it, so an instruction counts only if it
// gives one of the `starts` exactly.
References find_references(const ElfFile& elf, const std::vector<Extent>& sections,
                           const std::set<uint64_t>& starts);

}  // namespace archload::host::rewrite
