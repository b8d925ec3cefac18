#include "rewrite/references.hpp"

#include "binary/limits.hpp"

namespace archload::host::rewrite {
namespace {

constexpr uint32_t kPackedRelocations = 19;  // SHT_RELR, which an older elf.h lacks

bool is_loaded(const Elf64_Shdr& section) {
  return (section.sh_flags & SHF_ALLOC) != 0 && section.sh_type != SHT_NOBITS;
}

template <class T>
T value_at(std::string_view data, size_t offset) {
  T value;
  std::memcpy(&value, data.data() + offset, sizeof value);
  return value;
}

class Finder {
 public:
  Finder(const ElfFile& elf, const std::vector<Extent>& sections, const std::set<uint64_t>& starts)
      : elf_(elf), bytes_(elf.bytes()), sections_(sections), starts_(starts) {}

  References run() {
    uint64_t read = 0;
    for (const Elf64_Shdr& section : elf_.sections()) {
      if (!is_loaded(section)) continue;
      read += section.sh_size;
      if (read > bytes_.size()) throw_damaged("its sections overlap");
      if (section.sh_type == SHT_RELA) read_relocations(section);
      if (section.sh_type == kPackedRelocations) read_packed_relocations(section);
      if (section.sh_type == SHT_DYNSYM) read_symbols(section);
      if ((section.sh_flags & SHF_EXECINSTR) != 0) read_code(section);
    }
    return std::move(found_);
  }

 private:
  bool is_x86() const { return elf_.header().e_machine == EM_X86_64; }

  bool leads_in(uint64_t address) const {
    return std::any_of(sections_.begin(), sections_.end(), [&](const Extent& section) {
      return address - section.address < section.size;
    });
  }

  void read_relocations(const Elf64_Shdr& table) {
    const uint64_t relative = is_x86() ? R_X86_64_RELATIVE : R_AARCH64_RELATIVE;
    const uint64_t absolute = is_x86() ? R_X86_64_64 : R_AARCH64_ABS64;
    for (uint64_t index = 0; index < table.sh_size / sizeof(Elf64_Rela); ++index) {
      const uint64_t at = table.sh_offset + index * sizeof(Elf64_Rela);
      const auto entry = bytes_.read<Elf64_Rela>(at);
      const auto addend = static_cast<uint64_t>(entry.r_addend);
      if (entry.r_info == relative && leads_in(addend)) {
        Pointer pointer{entry.r_offset, addend, {at + offsetof(Elf64_Rela, r_addend)}};
        const std::optional<uint64_t> word = elf_.offset_of_address(entry.r_offset);
        if (word && bytes_.read<uint64_t>(*word) == addend) pointer.copies.push_back(*word);
        found_.pointers.push_back(std::move(pointer));
      } else if (ELF64_R_TYPE(entry.r_info) == absolute && table.sh_link < elf_.sections().size()) {
        const auto symbol = bytes_.read<Elf64_Sym>(elf_.sections()[table.sh_link].sh_offset +
                                                   ELF64_R_SYM(entry.r_info) * sizeof(Elf64_Sym));
        if (symbol.st_shndx != SHN_UNDEF) add_fixed(symbol.st_value + addend);
      }
    }
  }

  // An even word is an address. An odd one has a bit for each of the 63 words that follow.
  void read_packed_relocations(const Elf64_Shdr& table) {
    constexpr uint64_t kWord = sizeof(uint64_t);
    uint64_t next = 0;
    for (uint64_t index = 0; index < table.sh_size / kWord; ++index) {
      const auto entry = bytes_.read<uint64_t>(table.sh_offset + index * kWord);
      if (entry % 2 == 0) {
        add_word(entry);
        next = entry + kWord;
        continue;
      }
      for (int bit = 1; bit < 64; ++bit, next += kWord) {
        if ((entry >> bit & 1) != 0) add_word(next);
      }
    }
  }

  void add_word(uint64_t address) {
    const std::optional<uint64_t> word = elf_.offset_of_address(address);
    if (!word) return;
    if (found_.pointers.size() > limits::kRelocations) throw_damaged("it has too many relocations");
    const auto target = bytes_.read<uint64_t>(*word);
    if (leads_in(target)) found_.pointers.push_back({address, target, {*word}});
  }

  void read_symbols(const Elf64_Shdr& table) {
    for (uint64_t index = 0; index < table.sh_size / sizeof(Elf64_Sym); ++index) {
      const auto symbol = bytes_.read<Elf64_Sym>(table.sh_offset + index * sizeof(Elf64_Sym));
      const int type = ELF64_ST_TYPE(symbol.st_info);
      if (symbol.st_shndx != SHN_UNDEF && type != STT_TLS && type != STT_SECTION) {
        add_fixed(symbol.st_value);
      }
    }
  }

  void add_fixed(uint64_t address) {
    if (leads_in(address)) found_.fixed.insert(address);
  }

  void add_if_start(uint64_t address) {
    if (leads_in(address) && starts_.contains(address)) found_.fixed.insert(address);
  }

  void read_code(const Elf64_Shdr& section) {
    constexpr uint64_t kChunk = 1 << 20;
    for (uint64_t at = 0; at < section.sh_size; at += kChunk) {
      const std::string code =
          bytes_.read_text(section.sh_offset + at, std::min(kChunk + kReach, section.sh_size - at));
      if (is_x86()) {
        read_x86(code, section.sh_addr + at);
      } else {
        read_arm(code, section.sh_addr + at);
      }
    }
  }

  // lea OFFSET(%rip), REGISTER
  void read_x86(std::string_view code, uint64_t address) {
    constexpr size_t kLength = 6;
    for (size_t at = code.find('\x8d'); at != std::string::npos && at + kLength <= code.size();
         at = code.find('\x8d', at + 1)) {
      if ((code[at + 1] & 0xC7) != 0x05) continue;
      add_if_start(address + at + kLength + static_cast<uint64_t>(value_at<int32_t>(code, at + 2)));
    }
  }

  // adr, or adrp for the page and a later add for the place in it.
  void read_arm(std::string_view code, uint64_t address) {
    constexpr uint64_t kPage = 4096;
    for (size_t at = 0; at + 4 <= code.size(); at += 4) {
      const auto word = value_at<uint32_t>(code, at);
      if ((word & 0x1F000000) != 0x10000000) continue;
      const auto high = static_cast<int64_t>(static_cast<int32_t>(word << 8) >> 13);
      const auto distance = static_cast<uint64_t>(high * 4 + (word >> 29 & 3));
      if (word >> 31 == 0) {
        add_if_start(address + at + distance);
        continue;
      }
      const uint64_t page = ((address + at) / kPage + distance) * kPage;
      if (!has_start_on(page, kPage)) continue;
      for (size_t later = at + 4; later + 4 <= std::min(code.size(), at + kReach); later += 4) {
        const auto add = value_at<uint32_t>(code, later);
        if ((add & 0xFFC00000) == 0x91000000 && (add >> 5 & 31) == (word & 31)) {
          add_if_start(page + (add >> 10 & 0xFFF));
        }
      }
    }
  }

  bool has_start_on(uint64_t page, uint64_t size) const {
    const auto start = starts_.lower_bound(page);
    return start != starts_.end() && *start - page < size;
  }

  static constexpr uint64_t kReach = 1024;  // from an adrp to its add

  const ElfFile& elf_;
  const Bytes& bytes_;
  const std::vector<Extent>& sections_;
  const std::set<uint64_t>& starts_;
  References found_;
};

}  // namespace

std::string why_references_are_unknown(const ElfFile& elf) {
  const Elf64_Ehdr& header = elf.header();
  if (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64) {
    return "is for " + machine_name(header.e_machine);
  }
  if (header.e_type != ET_DYN) return "has fixed addresses";
  constexpr uint32_t kOtherRelocations[] = {SHT_REL, 0x60000001, 0x60000002, 0x6FFFFF00,  // Android
                                            0x40000014};                                  // CREL
  for (const Elf64_Shdr& section : elf.sections()) {
    if (is_loaded(section) && contains(kOtherRelocations, section.sh_type)) {
      return "has relocations of an unfamiliar form";
    }
  }
  return "";
}

References find_references(const ElfFile& elf, const std::vector<Extent>& sections,
                           const std::set<uint64_t>& starts) {
  return Finder(elf, sections, starts).run();
}

}  // namespace archload::host::rewrite
