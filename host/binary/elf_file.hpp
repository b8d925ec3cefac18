// The headers of an ELF file: where its segments and sections lie.
#pragma once

#include <elf.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "binary/object_file.hpp"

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
class ElfFile final : public ObjectFile {
 public:
  // The system loader never reads the section table, so damage there doesn't stop it. A cubin's
  // sections are read, but some describe memory on the GPU and need not lie in the file.
  enum class Sections { kRead, kIgnore, kCubin };

  ElfFile(const Bytes& bytes, Sections sections);

  const Bytes& bytes() const override { return bytes_; }
  std::optional<Extent> find(Part part) const override;
  std::vector<Extent> data() const override;
  std::optional<uint64_t> offset_of_address(uint64_t address) const override;
  std::set<uint64_t> relocated_pointers(const std::set<uint64_t>& addresses) const override;

  const Elf64_Ehdr& header() const { return header_; }
  const std::vector<Elf64_Phdr>& segments() const { return segments_; }
  const std::vector<Elf64_Shdr>& sections() const { return sections_; }

  // Null unless it exists and has content in the file.
  const Elf64_Shdr* section(std::string_view name) const;

 private:
  void read_segments();
  void read_sections();
  void require_sections_present() const;

  const Bytes& bytes_;
  Elf64_Ehdr header_{};
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Shdr> sections_;
};

}  // namespace archload::host
