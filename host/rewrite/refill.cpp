#include "rewrite/refill.hpp"

#include <set>

#include "binary/containers.hpp"

namespace archload::host::rewrite {
namespace {

// Returns the section's new content.
Collage close_up(const Layout& layout, const Contents& contents, Part part, Collage& file) {
  const Elf64_Shdr& section = *layout.elf->section(section_name(part));
  Collage packed;
  for (size_t index = 0; index < contents.size(); ++index) {
    const Slot& slot = layout.slots[index];
    if (slot.part != part) continue;
    const uint64_t old_start = slot.container.offset - section.sh_offset;
    const uint64_t start =
        slot.wrapper ? std::min(old_start, rounded_up(packed.size(), section.sh_addralign))
                     : old_start;
    packed.pad_to(start);
    packed.append(contents[index]);
    if (!slot.wrapper) packed.pad_to(start + slot.size());  // its reader may know the old size
    if (contents[index].size() == sizeof(ContainerHeader)) {
      const uint64_t room = slot.size() + slot.container.zeros_after;
      const uint64_t end = start + std::min(room, sizeof(ContainerHeader) + kZerosAfterEmptied);
      packed.pad_to(std::max(end, packed.size()));
    }
    if (slot.wrapper) redirect(*slot.wrapper, section.sh_addr + start, file);
  }
  return packed;
}

// Other data lies among these containers, so only the zeros up to the next resource go.
Collage close_up_resources(const Layout& layout, const Contents& contents, Collage& file) {
  constexpr uint64_t kAlignment = 256;
  const Elf64_Shdr& section = *layout.elf->section(section_name(Part::kResources));
  std::set<uint64_t> starts{section.sh_size};
  for (const Pointer& pointer : layout.resource_pointers) {
    starts.insert(pointer.target - section.sh_addr);
  }
  Collage packed;
  std::map<uint64_t, uint64_t> removed_before{{0, 0}};
  uint64_t at = 0;
  for (size_t index = 0; index < contents.size(); ++index) {
    const Slot& slot = layout.slots[index];
    if (slot.part != Part::kResources) continue;
    const uint64_t start = slot.container.offset - section.sh_offset;
    const uint64_t next = *starts.upper_bound(start);
    const uint64_t kept = start + contents[index].size() + kZerosAfterEmptied;
    if (next < kept || next > start + slot.size() + slot.container.zeros_after) continue;
    const uint64_t removed = (next - kept) / kAlignment * kAlignment;
    packed.append(file.part(section.sh_offset + at, next - removed - at));
    at = next;
    removed_before[next] = next - packed.size();
  }
  packed.append(file.part(section.sh_offset + at, section.sh_size - at));
  for (const Pointer& pointer : layout.resource_pointers) {
    const auto removed = std::prev(removed_before.upper_bound(pointer.target - section.sh_addr));
    redirect(pointer, pointer.target - removed->second, file);
  }
  return packed;
}

}  // namespace

void redirect(const Pointer& pointer, uint64_t target, Collage& file) {
  for (const uint64_t offset : pointer.copies) file.overwrite(offset, Collage(bytes_of(&target)));
}

Collage container_of(const Collage& entries) {
  const ContainerHeader header{kContainerMagic, 1, sizeof header, entries.size()};
  Collage container(bytes_of(&header));
  container.append(entries);
  return container;
}

Collage old_content(const Layout& layout, const Slot& slot) {
  return Collage::of(layout.bytes, slot.container.offset, slot.size());
}

Collage refill_in_place(const Layout& layout, const Contents& contents) {
  Collage file = Collage::of(layout.bytes);
  for (size_t index = 0; index < contents.size(); ++index) {
    Collage padded = contents[index];
    padded.pad_to(layout.slots[index].size());
    file.overwrite(layout.slots[index].container.offset, padded);
  }
  return file;
}

Collage without_last_zeros(const Layout& layout, const Contents& contents, const Collage& file) {
  const uint64_t size = contents.back().size();
  const uint64_t end = layout.slots.back().container.offset + size +
                       (size == sizeof(ContainerHeader) ? kZerosAfterEmptied : 0);
  return file.part(0, std::min(end, file.size()));
}

Collage refill_and_shorten(const Layout& layout, const Contents& contents,
                           const std::optional<Addition>& addition) {
  const ElfFile& elf = *layout.elf;
  Collage file = refill_in_place(layout, contents);
  std::map<size_t, uint64_t> sizes;
  for (const Part part : {Part::kContainers, Part::kRelocatableContainers, Part::kResources}) {
    const auto moves = [&](const Slot& slot) { return slot.part == part && layout.can_move(slot); };
    if (std::ranges::none_of(layout.slots, moves)) continue;
    const Elf64_Shdr* section = elf.section(section_name(part));
    Collage packed = part == Part::kResources ? close_up_resources(layout, contents, file)
                                              : close_up(layout, contents, part, file);
    sizes[static_cast<size_t>(section - elf.sections().data())] = packed.size();
    packed.pad_to(section->sh_size);
    file.overwrite(section->sh_offset, packed);
  }
  return reshape(elf, std::move(file), sizes, addition);
}

}  // namespace archload::host::rewrite
