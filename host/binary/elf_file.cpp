#include "binary/elf_file.hpp"

#include <fmt/core.h>

#include "binary/limits.hpp"

namespace archload::host {

std::string machine_name(uint16_t machine) {
  switch (machine) {
    case EM_X86_64:
      return "x86-64";
    case EM_AARCH64:
      return "aarch64";
    case EM_386:
      return "x86";
    case EM_ARM:
      return "arm";
    case EM_PPC64:
      return "ppc64";
    case EM_S390:
      return "s390";
    case EM_RISCV:
      return "riscv";
    default:
      return fmt::format("processor {}", machine);
  }
}

ElfIdentity identify_elf(const Bytes& bytes) {
  const std::string start =
      bytes.read_text(0, std::min<uint64_t>(bytes.size(), sizeof(Elf64_Ehdr)));
  if (format_of(bytes) != Format::kElf) throw_other_format(bytes, Format::kElf);
  if (start.size() < sizeof(Elf64_Ehdr)) {
    throw BadFile(
        Flaw::kTruncated,
        fmt::format("is truncated: its {} bytes end inside the ELF header", start.size()));
  }
  const auto machine = bytes.read<uint16_t>(offsetof(Elf64_Ehdr, e_machine));
  if (start[EI_DATA] == ELFDATA2MSB) {
    return {machine_name(__builtin_bswap16(machine)) + " (big-endian)", false};
  }
  if (start[EI_CLASS] == ELFCLASS32) return {machine_name(machine) + " (32-bit)", false};
  if (start[EI_DATA] != ELFDATA2LSB || start[EI_CLASS] != ELFCLASS64) {
    throw_damaged("its word size or byte order is unknown");
  }
  return {machine_name(machine), true};
}

ElfFile::ElfFile(const Bytes& bytes, Sections sections)
    : bytes_(bytes), header_(bytes.read<Elf64_Ehdr>(0)) {
  // The section table comes last in a file, so it tells how long the whole should be.
  if (sections != Sections::kIgnore) read_sections();
  if (sections == Sections::kRead) require_sections_present();
  if (sections != Sections::kCubin) read_segments();
}

void ElfFile::read_segments() {
  if (header_.e_phnum == 0) return;
  if (header_.e_phentsize != sizeof(Elf64_Phdr) || header_.e_phnum > limits::kSegments) {
    throw_damaged("its segment table makes no sense");
  }
  bytes_.require_present(header_.e_phoff, header_.e_phnum * sizeof(Elf64_Phdr));
  segments_ = bytes_.read_array<Elf64_Phdr>(header_.e_phoff, header_.e_phnum);
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD) bytes_.require_present(segment.p_offset, segment.p_filesz);
  }
}

void ElfFile::read_sections() {
  static_assert(limits::kSections == UINT16_MAX, "e_shnum cannot exceed the limit");
  if (header_.e_shoff == 0 || header_.e_shnum == 0) return;
  if (header_.e_shentsize != sizeof(Elf64_Shdr) || header_.e_shstrndx >= header_.e_shnum) {
    throw_damaged("its section table makes no sense");
  }
  bytes_.require_present(header_.e_shoff, header_.e_shnum * sizeof(Elf64_Shdr));
  sections_ = bytes_.read_array<Elf64_Shdr>(header_.e_shoff, header_.e_shnum);
}

void ElfFile::require_sections_present() const {
  if (sections_.empty()) return;
  for (const Elf64_Shdr& section : sections_) {
    if (section.sh_type != SHT_NOBITS) bytes_.require_present(section.sh_offset, section.sh_size);
  }
  // A file whose space was reserved before the download stopped has its length, and ends in zeros.
  if (sections_[header_.e_shstrndx].sh_type == SHT_NULL && header_.e_shstrndx != SHN_UNDEF) {
    throw BadFile(Flaw::kTruncated, "is incomplete: its section table is blank");
  }
}

const Elf64_Shdr* ElfFile::section(std::string_view name) const {
  const std::string wanted = std::string(name) + '\0';
  for (const Elf64_Shdr& section : sections_) {
    const uint64_t at = sections_[header_.e_shstrndx].sh_offset + section.sh_name;
    if (section.sh_type != SHT_NOBITS && bytes_.holds(at, wanted.size()) &&
        bytes_.read_text(at, wanted.size()) == wanted) {
      return &section;
    }
  }
  return nullptr;
}

std::optional<uint64_t> ElfFile::offset_of_address(uint64_t address) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD && address >= segment.p_vaddr &&
        address - segment.p_vaddr < segment.p_filesz) {
      return segment.p_offset + (address - segment.p_vaddr);
    }
  }
  return std::nullopt;
}

std::optional<Extent> ElfFile::find(Part part) const {
  const Elf64_Shdr* found = section(section_name(part));
  if (found == nullptr) return std::nullopt;
  return Extent{found->sh_offset, found->sh_size, found->sh_addr};
}

std::vector<Extent> ElfFile::data() const {
  std::vector<Extent> extents;
  for (const Elf64_Shdr& section : sections_) {
    if (section.sh_type == SHT_PROGBITS &&
        (section.sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC) {
      extents.push_back({section.sh_offset, section.sh_size, section.sh_addr});
    }
  }
  // Without a table of sections, data can be anywhere.
  if (sections_.empty()) extents.push_back({0, bytes_.size()});
  return extents;
}

std::set<uint64_t> ElfFile::relocated_pointers(const std::set<uint64_t>& addresses) const {
  std::set<uint64_t> pointers;
  const Elf64_Shdr* table = addresses.empty() ? nullptr : section(".rela.dyn");
  if (table == nullptr) return pointers;
  const uint64_t count = std::min(table->sh_size / sizeof(Elf64_Rela), limits::kRelocations);
  constexpr uint64_t kAtOnce = 4096;
  for (uint64_t first = 0; first < count && pointers.size() < addresses.size(); first += kAtOnce) {
    for (const Elf64_Rela& entry : bytes_.read_array<Elf64_Rela>(
             table->sh_offset + first * sizeof(Elf64_Rela), std::min(kAtOnce, count - first))) {
      if (ELF64_R_SYM(entry.r_info) == STN_UNDEF && addresses.contains(entry.r_offset)) {
        pointers.insert(static_cast<uint64_t>(entry.r_addend));
      }
    }
  }
  return pointers;
}

}  // namespace archload::host
