#include "rewrite/reshape.hpp"

#include <bit>
#include <set>

#include "binary/limits.hpp"

namespace archload::host::rewrite {
namespace {

constexpr uint32_t kPackedRelocationTable = 19;  // SHT_RELR and DT_RELR, which an older elf.h lacks
constexpr int64_t kPackedRelocationTag = 36;
constexpr uint64_t kLargestAlignment = 1 << 30;

bool overlap(uint64_t a, uint64_t a_size, uint64_t b, uint64_t b_size) {
  return a_size != 0 && b_size != 0 && (a - b < b_size || b - a < a_size);
}

uint64_t size_in_file(const Elf64_Shdr& section) {
  return section.sh_type == SHT_NOBITS || section.sh_type == SHT_NULL ? 0 : section.sh_size;
}

void require_shape(bool holds, const char* otherwise) {
  if (!holds) throw CannotReshape(otherwise);
}

class Reshaper {
 public:
  Reshaper(const ElfFile& elf, Collage content)
      : elf_(elf),
        file_(std::move(content)),
        header_(elf.header()),
        segments_(elf.segments()),
        sections_(elf.sections()),
        step_(find_step()) {}

  Collage run(const std::map<size_t, uint64_t>& sizes, const std::optional<Addition>& addition) {
    read_dynamic();
    for (const auto& [index, size] : sizes) shrink(sections_[index], size);
    if (addition) add_dependency(addition->needed);
    const size_t headers = segments_.size() + (addition ? 1 : 0);
    if (addition || !sections_under(headers).empty()) make_room_for(headers + 1);
    lift_sections();
    take_out_gaps();
    if (addition) add_note(*addition);
    append_segment();
    drop_emptied_segments();
    write_tables(addition.has_value());
    return std::move(file_);
  }

 private:
  // A file's offsets must agree with its addresses up to the largest page that a system may have.
  uint64_t find_step() const {
    uint64_t step = header_.e_machine == EM_X86_64 ? 4 << 10 : 64 << 10;
    for (const Elf64_Shdr& section : sections_) step = std::max(step, section.sh_addralign);
    require_shape(std::has_single_bit(step) && step <= kLargestAlignment, "is oddly aligned");
    return step;
  }

  std::vector<Elf64_Phdr>::iterator segment_holding(uint64_t offset, uint64_t size) {
    const auto found = std::find_if(segments_.begin(), segments_.end(), [&](const Elf64_Phdr& it) {
      return it.p_type == PT_LOAD && offset - it.p_offset < it.p_filesz &&
             size <= it.p_filesz - (offset - it.p_offset);
    });
    require_shape(found != segments_.end(), "has no room for more segments");
    return found;
  }

  void shrink(Elf64_Shdr& section, uint64_t size) {
    const auto head = segment_holding(section.sh_offset, section.sh_size);
    const uint64_t start = section.sh_offset + size;
    const uint64_t segment_end = head->p_offset + head->p_filesz;
    uint64_t end = segment_end;
    for (const Elf64_Shdr& other : sections_) {
      if (&other == &section || size_in_file(other) == 0) continue;
      require_shape(!overlap(other.sh_offset, other.sh_size, section.sh_offset, section.sh_size),
                    "has sections that overlap");
      if (other.sh_offset > section.sh_offset) end = std::min(end, other.sh_offset);
    }
    section.sh_size = size;
    const uint64_t length = (end - start) / step_ * step_;
    if (length == 0) return;
    for (const Elf64_Phdr& other : segments_) {
      require_shape(
          &other == &*head || !overlap(other.p_offset, other.p_filesz, start, end - start),
          "has a further segment over its device code");
    }
    gaps_[end] = length;
    Elf64_Phdr tail = *head;
    const uint64_t skipped = end - tail.p_offset;
    tail.p_offset = end;
    tail.p_vaddr += skipped;
    tail.p_paddr += skipped;
    tail.p_filesz -= skipped;
    tail.p_memsz -= skipped;
    head->p_filesz = head->p_memsz = start - head->p_offset;
    if (tail.p_memsz != 0) segments_.insert(head + 1, tail);
  }

  void read_dynamic() {
    const auto found = std::find_if(sections_.begin(), sections_.end(),
                                    [](const Elf64_Shdr& it) { return it.sh_type == SHT_DYNAMIC; });
    require_shape(found != sections_.end() && found->sh_link < sections_.size() &&
                      found->sh_size / sizeof(Elf64_Dyn) <= limits::kDynamicEntries,
                  "has no sound dynamic section");
    dynamic_index_ = static_cast<size_t>(found - sections_.begin());
    for (const Elf64_Dyn& entry :
         file_.read_array<Elf64_Dyn>(found->sh_offset, found->sh_size / sizeof(Elf64_Dyn))) {
      if (entry.d_tag == DT_NULL) break;
      dynamic_.push_back(entry);
    }
  }

  Elf64_Xword& dynamic_value(int64_t tag) {
    for (Elf64_Dyn& entry : dynamic_) {
      if (entry.d_tag == tag) return entry.d_un.d_val;
    }
    return dynamic_.emplace_back(Elf64_Dyn{tag, {0}}).d_un.d_val;
  }

  Collage content_of(size_t index) const {
    return file_.part(sections_[index].sh_offset, sections_[index].sh_size);
  }

  void add_dependency(const std::string& name) {
    const size_t index = sections_[dynamic_index_].sh_link;
    Collage& texts = moved_[index] = content_of(index);
    // Last, so that symbols are looked for in the same order as before.
    const auto last = std::find_if(dynamic_.rbegin(), dynamic_.rend(),
                                   [](const Elf64_Dyn& it) { return it.d_tag == DT_NEEDED; });
    dynamic_.insert(last.base(), {DT_NEEDED, {texts.size()}});
    texts.append(Collage(name + '\0'));
    dynamic_value(DT_STRSZ) = texts.size();
    // Unloaded and loaded again, it might find its dependency still there, and not be filled.
    dynamic_value(DT_FLAGS_1) |= DF_1_NODELETE;
    const uint64_t size = (dynamic_.size() + 1) * sizeof(Elf64_Dyn);
    if (size > sections_[dynamic_index_].sh_size) moved_[dynamic_index_] = Collage::zeros(size);
  }

  // Those in the way of a table of that many segments. Notes that share a segment stay together.
  std::set<size_t> sections_under(size_t headers) {
    uint64_t size = headers * sizeof(Elf64_Phdr);
    segment_holding(header_.e_phoff, size);
    for (const Elf64_Phdr& segment : segments_) {
      if (segment.p_type == PT_NOTE && segment.p_offset - header_.e_phoff < size) {
        size = std::max(size, segment.p_offset + segment.p_filesz - header_.e_phoff);
      }
    }
    std::set<size_t> found;
    for (size_t index = 0; index < sections_.size(); ++index) {
      const Elf64_Shdr& section = sections_[index];
      if (overlap(section.sh_offset, size_in_file(section), header_.e_phoff, size)) {
        found.insert(index);
      }
    }
    return found;
  }

  void make_room_for(size_t headers) {
    constexpr uint32_t kTables[] = {
        SHT_NOTE,   SHT_HASH,       SHT_GNU_HASH,          SHT_DYNSYM,
        SHT_STRTAB, SHT_GNU_versym, SHT_GNU_verdef,        SHT_GNU_verneed,
        SHT_RELA,   SHT_DYNAMIC,    kPackedRelocationTable};
    for (const size_t index : sections_under(headers)) {
      require_shape(contains(kTables, sections_[index].sh_type) ||
                        &elf_.sections()[index] == elf_.section(".interp"),
                    "has no room for more segments");
      moved_.try_emplace(index, content_of(index));
    }
  }

  // In the order of their addresses, which keeps the notes of a segment next to each other.
  void lift_sections() {
    for (const auto& [index, content] : moved_) {
      file_.overwrite(sections_[index].sh_offset, Collage::zeros(sections_[index].sh_size));
      order_.push_back(index);
    }
    std::sort(order_.begin(), order_.end(),
              [&](size_t a, size_t b) { return sections_[a].sh_addr < sections_[b].sh_addr; });
  }

  uint64_t without_gaps(uint64_t offset) const {
    uint64_t result = offset;
    for (const auto& [end, length] : gaps_) {
      if (offset > end - length) result -= std::min(length, offset - (end - length));
    }
    return result;
  }

  void take_out_gaps() {
    Collage shorter;
    uint64_t at = 0;
    for (const auto& [end, length] : gaps_) {
      shorter.append(file_.part(at, end - length - at));
      at = end;
    }
    shorter.append(file_.part(at, file_.size() - at));
    file_ = std::move(shorter);
    for (Elf64_Phdr& segment : segments_) {
      const uint64_t offset = without_gaps(segment.p_offset);
      if (offset != segment.p_offset) segment.p_align = std::min(segment.p_align, step_);
      segment.p_offset = offset;
    }
    for (Elf64_Shdr& section : sections_) section.sh_offset = without_gaps(section.sh_offset);
    header_.e_phoff = without_gaps(header_.e_phoff);
    header_.e_shoff = without_gaps(header_.e_shoff);
  }

  // Its place comes with the other moved sections', by an address that nothing else has.
  void add_note(const Addition& addition) {
    constexpr uint64_t kNowhere = UINT64_MAX;
    require_shape(sections_.size() + 1 < SHN_LORESERVE, "has too many sections");
    Collage names = content_of(header_.e_shstrndx);
    const auto name = static_cast<Elf64_Word>(names.size());
    names.append(Collage(addition.section + '\0'));
    sections_[header_.e_shstrndx].sh_offset = file_.size();
    sections_[header_.e_shstrndx].sh_size = names.size();
    file_.append(names);

    const uint64_t size = addition.note.size();
    order_.push_back(sections_.size());
    moved_[sections_.size()] = Collage(addition.note);
    sections_.push_back({name, SHT_NOTE, SHF_ALLOC, kNowhere, 0, size, 0, 0, 4, 0});
    segments_.push_back({PT_NOTE, PF_R, 0, kNowhere, kNowhere, size, size, 4});
  }

  void append_segment() {
    if (order_.empty()) return;
    uint64_t top = 0;
    uint64_t alignment = 8;
    for (const size_t index : order_)
      alignment = std::max(alignment, sections_[index].sh_addralign);
    size_t after_last = 0;
    for (size_t index = 0; index < segments_.size(); ++index) {
      if (segments_[index].p_type != PT_LOAD) continue;
      top = std::max(top, segments_[index].p_vaddr + segments_[index].p_memsz);
      after_last = index + 1;
    }
    const uint64_t start = rounded_up(file_.size(), alignment);
    const uint64_t address = rounded_up(top, step_) + start % step_;
    for (const size_t index : order_) {
      file_.pad_to(rounded_up(std::max(start, file_.size()), sections_[index].sh_addralign));
      place(sections_[index], address + (file_.size() - start), moved_[index]);
    }
    const uint64_t size = file_.size() - start;
    const Elf64_Word flags = moved_.contains(dynamic_index_) ? PF_R | PF_W : PF_R;
    segments_.insert(segments_.begin() + static_cast<ptrdiff_t>(after_last),
                     {PT_LOAD, flags, start, address, address, size, size, step_});
  }

  void place(Elf64_Shdr& section, uint64_t address, const Collage& content) {
    for (Elf64_Phdr& segment : segments_) {
      const bool covers_more =
          segment.p_type == PT_LOAD || segment.p_type == PT_GNU_RELRO || segment.p_type == PT_PHDR;
      if (covers_more || segment.p_vaddr != section.sh_addr) continue;
      segment.p_offset = file_.size();
      segment.p_vaddr = segment.p_paddr = address;
      segment.p_filesz = segment.p_memsz = segment.p_filesz + content.size() - section.sh_size;
    }
    for (Elf64_Dyn& entry : dynamic_) {
      if (points_at_table(entry.d_tag) && entry.d_un.d_ptr == section.sh_addr) {
        entry.d_un.d_ptr = address;
      }
    }
    section.sh_addr = address;
    section.sh_offset = file_.size();
    section.sh_size = content.size();
    file_.append(content);
  }

  // patchelf can give a table a segment of its own. Left empty, that is one which strip misplaces.
  void drop_emptied_segments() {
    const auto holds_any = [](const Elf64_Phdr& segment, const std::vector<Elf64_Shdr>& sections) {
      return std::ranges::any_of(sections, [&](const Elf64_Shdr& it) {
        return (it.sh_flags & SHF_ALLOC) != 0 &&
               overlap(it.sh_addr, it.sh_size, segment.p_vaddr, segment.p_memsz);
      });
    };
    std::erase_if(segments_, [&](const Elf64_Phdr& segment) {
      return segment.p_type == PT_LOAD && segment.p_offset != 0 &&
             header_.e_phoff - segment.p_offset >= segment.p_filesz &&
             holds_any(segment, elf_.sections()) && !holds_any(segment, sections_);
    });
  }

  void write_tables(bool has_more_sections) {
    file_.overwrite(
        sections_[dynamic_index_].sh_offset,
        Collage(bytes_of(dynamic_.data(), dynamic_.size()) + std::string(sizeof(Elf64_Dyn), '\0')));
    for (Elf64_Phdr& segment : segments_) {
      if (segment.p_type != PT_PHDR) continue;
      segment.p_filesz = segment.p_memsz = segments_.size() * sizeof(Elf64_Phdr);
    }
    file_.overwrite(header_.e_phoff, Collage(bytes_of(segments_.data(), segments_.size())));
    const Collage table(bytes_of(sections_.data(), sections_.size()));
    if (has_more_sections) {
      file_.overwrite(header_.e_shoff, Collage::zeros(header_.e_shnum * sizeof(Elf64_Shdr)));
      header_.e_shoff = rounded_up(file_.size(), alignof(Elf64_Shdr));
      file_.pad_to(header_.e_shoff + table.size());
    }
    file_.overwrite(header_.e_shoff, table);
    header_.e_phnum = static_cast<Elf64_Half>(segments_.size());
    header_.e_shnum = static_cast<Elf64_Half>(sections_.size());
    file_.overwrite(0, Collage(bytes_of(&header_)));
  }

  const ElfFile& elf_;
  Collage file_;
  Elf64_Ehdr header_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Shdr> sections_;
  uint64_t step_;
  size_t dynamic_index_ = 0;
  std::vector<Elf64_Dyn> dynamic_;
  std::map<uint64_t, uint64_t> gaps_;  // the length of each, by where it ends
  std::map<size_t, Collage> moved_;    // the sections of the new segment, by their index
  std::vector<size_t> order_;
};

}  // namespace

bool points_at_table(int64_t tag) {
  constexpr int64_t kTags[] = {DT_HASH,   DT_GNU_HASH, DT_STRTAB, DT_SYMTAB, DT_VERSYM,
                               DT_VERDEF, DT_VERNEED,  DT_RELA,   DT_JMPREL, kPackedRelocationTag};
  return contains(kTags, tag);
}

Collage reshape(const ElfFile& elf, Collage content, const std::map<size_t, uint64_t>& sizes,
                const std::optional<Addition>& addition) {
  return Reshaper(elf, std::move(content)).run(sizes, addition);
}

}  // namespace archload::host::rewrite
