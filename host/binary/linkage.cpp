#include "binary/linkage.hpp"

#include "binary/elf_file.hpp"
#include "binary/format.hpp"
#include "binary/limits.hpp"

namespace archload::host {
namespace {

// Read through segments, as the loader does, so that a file without sections is understood.
class DynamicTable {
 public:
  explicit DynamicTable(const ElfFile& elf) : elf_(elf) {
    for (const Elf64_Phdr& segment : elf.segments()) {
      if (segment.p_type != PT_DYNAMIC) continue;
      const uint64_t count =
          std::min(segment.p_filesz / sizeof(Elf64_Dyn), limits::kDynamicEntries);
      entries_ = elf.bytes().read_array<Elf64_Dyn>(segment.p_offset, count);
      break;
    }
    entries_.erase(std::find_if(entries_.begin(), entries_.end(),
                                [](const Elf64_Dyn& entry) { return entry.d_tag == DT_NULL; }),
                   entries_.end());
    strings_ = offset(DT_STRTAB);
  }

  bool empty() const { return entries_.empty(); }

  std::vector<uint64_t> values(int64_t tag) const {
    std::vector<uint64_t> found;
    for (const Elf64_Dyn& entry : entries_) {
      if (entry.d_tag == tag) found.push_back(entry.d_un.d_val);
    }
    return found;
  }

  std::optional<uint64_t> offset(int64_t tag) const {
    const std::vector<uint64_t> addresses = values(tag);
    if (addresses.empty()) return std::nullopt;
    const std::optional<uint64_t> at = elf_.offset_of_address(addresses.back());
    if (!at) throw_damaged("its dynamic table points outside it");
    return at;
  }

  std::string string(uint64_t index) {
    if (!strings_) throw_damaged("it has no string table");
    std::string text = elf_.bytes().string_at(*strings_ + index);
    text_read_ += text.size();
    if (text_read_ > limits::kLinkageTextBytes) throw_damaged("its dynamic table is too large");
    return text;
  }

  Strings strings(int64_t tag) {
    Strings texts;
    for (const uint64_t index : values(tag)) texts.push_back(string(index));
    return texts;
  }

  // Visits a chain of version records, each of which holds the distance to the next.
  template <class Record, class Visit>
  void walk(std::optional<uint64_t> at, Elf64_Word Record::* next, Visit visit) {
    while (at) {
      if (++records_read_ > limits::kVersionEntries) throw_damaged("it lists too many versions");
      const auto record = elf_.bytes().read<Record>(*at);
      visit(record, *at);
      at = record.*next == 0 ? std::nullopt : std::optional(*at + record.*next);
    }
  }

 private:
  const ElfFile& elf_;
  std::vector<Elf64_Dyn> entries_;
  std::optional<uint64_t> strings_;
  uint64_t text_read_ = 0;
  uint64_t records_read_ = 0;
};

Strings search_path(const Strings& values) {
  return values.empty() || values.back().empty() ? Strings{} : split(values.back(), ":");
}

// On x86-64 the loader assumes that a file which says nothing needs one.
bool asks_for_executable_stack(const ElfFile& elf) {
  for (const Elf64_Phdr& segment : elf.segments()) {
    if (segment.p_type == PT_GNU_STACK) return (segment.p_flags & PF_X) != 0;
  }
  return elf.header().e_machine == EM_X86_64;
}

}  // namespace

std::string Linkage::name_when_loaded(const std::string& file_name) const {
  return soname.empty() || format_by_name(file_name) == Format::kPe ? file_name : soname;
}

Linkage read_linkage(const ElfFile& elf) {
  DynamicTable table(elf);
  Linkage linkage;
  const std::vector<uint64_t> flags = table.values(DT_FLAGS_1);
  linkage.is_shared_library = elf.header().e_type == ET_DYN && !table.empty() &&
                              (flags.empty() || (flags.back() & DF_1_PIE) == 0);
  linkage.executable_stack = asks_for_executable_stack(elf);
  for (const Elf64_Phdr& segment : elf.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    while ((segment.p_vaddr - segment.p_offset) % linkage.largest_page != 0) {
      linkage.largest_page /= 2;
    }
  }
  for (const std::string& soname : table.strings(DT_SONAME)) linkage.soname = soname;
  linkage.needed = table.strings(DT_NEEDED);
  linkage.runpath = search_path(table.strings(DT_RUNPATH));
  if (table.values(DT_RUNPATH).empty()) linkage.rpath = search_path(table.strings(DT_RPATH));

  table.walk(table.offset(DT_VERNEED), &Elf64_Verneed::vn_next,
             [&](const Elf64_Verneed& file, uint64_t at) {
               table.walk(at + file.vn_aux, &Elf64_Vernaux::vna_next,
                          [&](const Elf64_Vernaux& need, uint64_t) {
                            if ((need.vna_flags & VER_FLG_WEAK) != 0) return;
                            linkage.version_needs.push_back(
                                {table.string(file.vn_file), table.string(need.vna_name)});
                          });
             });
  table.walk(table.offset(DT_VERDEF), &Elf64_Verdef::vd_next,
             [&](const Elf64_Verdef& definition, uint64_t at) {
               const auto name = elf.bytes().read<Elf64_Verdaux>(at + definition.vd_aux);
               linkage.versions_defined.push_back(table.string(name.vda_name));
             });
  return linkage;
}

std::vector<DynamicSymbol> read_dynamic_symbols(const ElfFile& elf) {
  const Elf64_Shdr* table = elf.section(".dynsym");
  if (table == nullptr || table->sh_link >= elf.sections().size()) return {};
  const Elf64_Shdr& strings = elf.sections()[table->sh_link];
  const uint64_t count = table->sh_size / sizeof(Elf64_Sym);
  if (count > limits::kSymbols || strings.sh_size > limits::kSymbolTextBytes) {
    throw_damaged("its symbol table is too large");
  }
  const std::string names = elf.bytes().read_text(strings.sh_offset, strings.sh_size);
  std::vector<DynamicSymbol> symbols;
  uint64_t text_read = 0;
  for (const Elf64_Sym& symbol : elf.bytes().read_array<Elf64_Sym>(table->sh_offset, count)) {
    const int binding = ELF64_ST_BIND(symbol.st_info);
    if (binding == STB_LOCAL || symbol.st_name >= names.size()) continue;
    symbols.push_back({names.c_str() + symbol.st_name, symbol.st_shndx != SHN_UNDEF,
                       binding == STB_WEAK, binding == STB_GNU_UNIQUE});
    text_read += symbols.back().name.size();
    if (text_read > limits::kSymbolTextBytes) throw_damaged("its symbol table is too large");
  }
  return symbols;
}

std::string newest_version(const Strings& versions, std::string_view prefix) {
  std::string newest;
  for (const std::string& version : versions) {
    if (!version.starts_with(prefix)) continue;
    const std::string number = version.substr(prefix.size());
    if (parse_dotted(number) > parse_dotted(newest)) newest = number;
  }
  return newest;
}

std::string newest_needed(const Linkage& linkage, std::string_view prefix) {
  Strings versions;
  for (const VersionNeed& need : linkage.version_needs) versions.push_back(need.version);
  return newest_version(versions, prefix);
}

}  // namespace archload::host
