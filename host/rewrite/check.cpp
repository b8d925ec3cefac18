#include "rewrite/check.hpp"

#include <map>

#include "rewrite/collage.hpp"
#include "rewrite/reshape.hpp"

namespace archload::host::rewrite {
namespace {

constexpr const char* kDiffers = "it differs outside its images";

uint64_t address_of(const Layout& layout, const Slot& slot) {
  if (!layout.elf) return slot.container.offset;
  const Extent section = *layout.elf->find(slot.part);
  return section.address + (slot.container.offset - section.offset);
}

bool have_resources_moved(const Layout& a, const Layout& b) {
  return !a.resource_pointers.empty() && !b.resource_pointers.empty() &&
         a.elf->find(Part::kResources)->size != b.elf->find(Part::kResources)->size;
}

// What lies from each pointer to the next, by their addresses. It is blanked in `file`, with them.
std::map<uint64_t, Collage> take_resources(const Layout& layout, Collage& file) {
  const Extent section = *layout.elf->find(Part::kResources);
  std::set<uint64_t> starts{section.size};
  for (const Pointer& pointer : layout.resource_pointers)
    starts.insert(pointer.target - section.address);
  std::map<uint64_t, Collage> resources;
  for (const Pointer& pointer : layout.resource_pointers) {
    const uint64_t start = pointer.target - section.address;
    const uint64_t end = start == section.size ? start : *starts.upper_bound(start);
    resources[pointer.address] = file.part(section.offset + start, end - start);
    for (const uint64_t offset : pointer.copies) file.overwrite(offset, Collage::zeros(8));
  }
  file.overwrite(section.offset + *starts.begin(), Collage::zeros(section.size - *starts.begin()));
  return resources;
}

bool is_same_but_for_zeros(const Bytes& was, const Bytes& is) {
  return is.size() <= was.size() && same_bytes(was, 0, is, 0, is.size()) &&
         was.skip_zeros(is.size(), was.size()) == was.size();
}

void check_resources(const Layout& before, Collage& old_file, const Layout& after,
                     Collage& new_file) {
  require(std::ranges::equal(take_resources(before, old_file), take_resources(after, new_file),
                             [](const auto& was, const auto& is) {
                               return was.first == is.first &&
                                      is_same_but_for_zeros(was.second, is.second);
                             }),
          "its resources differ");
  const auto slots_pointed_at = [](const Layout& layout) {
    std::map<uint64_t, size_t> by_address;
    for (size_t index = 0; index < layout.slots.size(); ++index) {
      by_address[address_of(layout, layout.slots[index])] = index + 1;
    }
    std::vector<size_t> slots;
    slots.reserve(layout.resource_pointers.size());
    for (const Pointer& pointer : layout.resource_pointers)
      slots.push_back(by_address[pointer.target]);
    return slots;
  };
  require(slots_pointed_at(before) == slots_pointed_at(after), "its resources differ");
}

// With zeros for its containers, and for the pointers to those that lie elsewhere in `other`.
Collage without_containers(const Layout& layout, const Layout& other) {
  Collage file = Collage::of(layout.bytes);
  for (size_t index = 0; index < layout.slots.size(); ++index) {
    const Slot& slot = layout.slots[index];
    file.overwrite(slot.container.offset, Collage::zeros(slot.size()));
    if (address_of(layout, slot) == address_of(other, other.slots[index])) continue;
    if (slot.part == Part::kResources && have_resources_moved(layout, other)) continue;
    require(slot.wrapper.has_value(), "a container has moved away from what points at it");
    for (const uint64_t offset : slot.wrapper->copies) file.overwrite(offset, Collage::zeros(8));
  }
  return file;
}

const Elf64_Phdr* segment_of(const ElfFile& elf, const Elf64_Shdr& section) {
  for (const Elf64_Phdr& segment : elf.segments()) {
    const bool in_file = section.sh_type != SHT_NOBITS;
    const uint64_t room = in_file ? segment.p_filesz : segment.p_memsz;
    const uint64_t within = section.sh_addr - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && within < room && section.sh_size <= room - within &&
        (!in_file || section.sh_offset == segment.p_offset + within)) {
      return &segment;
    }
  }
  return nullptr;
}

// The index of the section that starts at an address.
size_t section_at(const ElfFile& elf, uint64_t address) {
  const auto found =
      std::find_if(elf.sections().begin(), elf.sections().end(), [&](const Elf64_Shdr& section) {
        return section.sh_addr == address && section.sh_size != 0 && section.sh_type != SHT_NOBITS;
      });
  return found == elf.sections().end() ? SIZE_MAX
                                       : static_cast<size_t>(found - elf.sections().begin());
}

// What the segments other than loaded ones lead to, and the entries of the dynamic section.
std::set<std::pair<int64_t, uint64_t>> directions_of(const ElfFile& elf) {
  std::set<std::pair<int64_t, uint64_t>> directions;
  for (const Elf64_Phdr& segment : elf.segments()) {
    if (segment.p_type == PT_LOAD) continue;
    directions.emplace(-int64_t{segment.p_type}, section_at(elf, segment.p_vaddr));
    if (segment.p_type != PT_DYNAMIC) continue;
    for (const auto& [tag, value] : elf.bytes().read_array<Elf64_Dyn>(
             segment.p_offset, segment.p_filesz / sizeof(Elf64_Dyn))) {
      if (tag == DT_NULL) break;
      if (tag == DT_STRSZ || tag == DT_FLAGS_1) continue;
      directions.emplace(tag, points_at_table(tag) ? section_at(elf, value.d_ptr) : value.d_val);
    }
  }
  return directions;
}

void check_segments(const ElfFile& was, const ElfFile& is) {
  constexpr uint64_t kPage = 4096;
  uint64_t top = 0;
  for (const Elf64_Phdr& segment : is.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    require((segment.p_vaddr - segment.p_offset) % std::max(segment.p_align, kPage) == 0 &&
                segment.p_vaddr >= top,
            "its segments cannot be mapped");
    top = segment.p_vaddr + segment.p_memsz;
  }
  require(std::ranges::includes(directions_of(is), directions_of(was)),
          "it tells the loader something else");
}

void check_sections(const ElfFile& was, const Bytes& old_file, const ElfFile& is,
                    const Bytes& new_file) {
  require(is.sections().size() >= was.sections().size(), kDiffers);
  for (size_t index = 0; index < was.sections().size(); ++index) {
    const Elf64_Shdr& a = was.sections()[index];
    const Elf64_Shdr& b = is.sections()[index];
    require(a.sh_name == b.sh_name && a.sh_type == b.sh_type && a.sh_flags == b.sh_flags, kDiffers);
    const bool is_code_or_data = a.sh_type == SHT_PROGBITS || a.sh_type == SHT_NOBITS;
    require(a.sh_addr == b.sh_addr || !is_code_or_data || &a == was.section(".interp"), kDiffers);
    if (const Elf64_Phdr* old_segment =
            (a.sh_flags & SHF_ALLOC) != 0 && a.sh_size != 0 && (a.sh_flags & SHF_TLS) == 0
                ? segment_of(was, a)
                : nullptr) {
      const Elf64_Phdr* segment = segment_of(is, b);
      require(segment != nullptr &&
                  (segment->p_flags == old_segment->p_flags || a.sh_addr != b.sh_addr),
              "a section is not loaded as before");
    }
    if (a.sh_type == SHT_NOBITS || a.sh_type == SHT_DYNAMIC) continue;
    const uint64_t shared = std::min(a.sh_size, b.sh_size);
    const uint64_t end = a.sh_offset + a.sh_size;
    require(same_bytes(old_file, a.sh_offset, new_file, b.sh_offset, shared) &&
                old_file.skip_zeros(a.sh_offset + shared, end) == end &&
                (b.sh_size <= a.sh_size || a.sh_type == SHT_STRTAB),
            kDiffers);
  }
}

}  // namespace

void check_outside_entries(const Layout& before, const Layout& after,
                           const std::string& also_needed) {
  Linkage linkage = before.facts.linkage;
  if (!also_needed.empty()) linkage.needed.push_back(also_needed);
  // Its pages have one size.
  if (before.facts.machine == "x86-64") linkage.largest_page = after.facts.linkage.largest_page;
  require(linkage == after.facts.linkage, "its dependencies differ");
  require(
      std::equal(before.slots.begin(), before.slots.end(), after.slots.begin(), after.slots.end(),
                 [](const Slot& a, const Slot& b) {
                   return a.part == b.part && a.container.link_stub == b.container.link_stub &&
                          a.container.header_size == b.container.header_size &&
                          (!a.wrapper || !b.wrapper || a.wrapper->address == b.wrapper->address);
                 }),
      "its containers differ");

  Collage old_file = without_containers(before, after);
  Collage new_file = without_containers(after, before);
  if (have_resources_moved(before, after)) check_resources(before, old_file, after, new_file);
  if (before.is_fatbin) return require(is_same_but_for_zeros(old_file, new_file), kDiffers);
  if (old_file.size() == new_file.size() && also_needed.empty()) {
    require(same_bytes(old_file, 0, new_file, 0, old_file.size()), kDiffers);
    return;
  }
  require(before.elf && after.elf, "its length differs");
  check_segments(*before.elf, *after.elf);
  check_sections(*before.elf, old_file, *after.elf, new_file);
}

bool is_same_container(const Layout& before, const Layout& after, size_t slot) {
  const Slot& was = before.slots[slot];
  const Slot& is = after.slots[slot];
  return was.size() == is.size() && same_bytes(before.bytes, was.container.offset, after.bytes,
                                               is.container.offset, was.size());
}

}  // namespace archload::host::rewrite
