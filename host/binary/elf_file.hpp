// The headers of an ELF file: where its segments and sections lie.
#pragma once

#include <elf.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "binary/bytes.hpp"

namespace archload::host {

// "x86-64", "aarch64", ...
std::string machine_name(uint16_t machine);

// The processor of any ELF file, 32-bit and big-endian ones too. Throws BadFile for other formats.
struct ElfIdentity {
  std::string machine;
  bool readable = false;  // 64-bit and little-endian
};
ElfIdentity identify_elf(const Bytes& bytes);

// A 64-bit little-endian file. Throws BadFile.
class ElfFile {
 public:
  // The system loader never reads the section table, so damage there doesn't stop it.
  enum class Sections { kRead, kIgnore };

  ElfFile(const Bytes& bytes, Sections sections);

  const Bytes& bytes() const { return bytes_; }
  const Elf64_Ehdr& header() const { return header_; }
  const std::vector<Elf64_Phdr>& segments() const { return segments_; }
  const std::vector<Elf64_Shdr>& sections() const { return sections_; }

  // Null unless it exists and has content in the file.
  const Elf64_Shdr* section(std::string_view name) const;

  std::optional<uint64_t> offset_of_address(uint64_t address) const;
  std::string string_at(uint64_t offset) const;

 private:
  void read_segments();
  void read_sections();
  void require_present(uint64_t offset, uint64_t count) const;

  const Bytes& bytes_;
  Elf64_Ehdr header_{};
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Shdr> sections_;
};

}  // namespace archload::host
