#include "rewrite/layout.hpp"

#include <map>

#include "binary/containers.hpp"
#include "cuda/least_driver.hpp"
#include "images/contents.hpp"
#include "images/further_containers.hpp"
#include "images/unpacked_facts.hpp"
#include "packs/split_library.hpp"

namespace archload::host::rewrite {
namespace {

bool lies_in(const Container& container, const std::optional<Extent>& section) {
  return section && container.offset - section->offset < section->size;
}

uint64_t address_in(const Extent& section, const Slot& slot) {
  return section.address + (slot.container.offset - section.offset);
}

References references_of(const ElfFile& elf, const std::vector<Slot>& slots) {
  std::vector<Extent> sections;
  std::set<uint64_t> starts;
  for (const Part part : {Part::kContainers, Part::kRelocatableContainers, Part::kResources}) {
    const std::optional<Extent> section = elf.find(part);
    if (!section) continue;
    for (const Slot& slot : slots) {
      if (slot.part == part) starts.insert(address_in(*section, slot));
    }
    starts.insert(section->address);
    sections.push_back({section->offset, section->size + 1, section->address});  // with its end
  }
  return find_references(elf, sections, starts);
}

std::vector<Pointer> find_resource_pointers(const Extent& section, const References& references,
                                            const std::vector<Slot>& slots) {
  const uint64_t end = section.address + section.size;
  const auto fixed = references.fixed.lower_bound(section.address);
  if (fixed != references.fixed.end() && *fixed < end) return {};
  std::map<uint64_t, Pointer> by_address;
  std::set<uint64_t> targets;
  for (const Pointer& pointer : references.pointers) {
    if (pointer.target - section.address > section.size) continue;
    by_address[pointer.address] = pointer;
    targets.insert(pointer.target);
  }
  for (const Slot& slot : slots) {
    if (slot.part != Part::kResources) continue;
    const auto start = targets.find(address_in(section, slot));
    if (start == targets.end()) return {};
    if (std::next(start) != targets.end() && *std::next(start) - *start < slot.size()) return {};
  }
  std::vector<Pointer> pointers;
  for (const auto& [address, pointer] : by_address) {
    // On its own, it may as well mean the start of the next section.
    if (pointer.target == end && !by_address.contains(address - sizeof address) &&
        !by_address.contains(address + sizeof address)) {
      return {};
    }
    pointers.push_back(pointer);
  }
  return pointers;
}

void find_wrappers(const ElfFile& elf, Part part, const References& references,
                   std::vector<Slot>& slots) {
  const std::optional<Extent> section = elf.find(part);
  if (!section) return;
  std::map<uint64_t, Slot*> by_address;
  for (Slot& slot : slots) {
    if (slot.part == part) by_address[address_in(*section, slot)] = &slot;
  }
  const auto share = [&](uint64_t target) {
    const auto next = by_address.upper_bound(target);
    if (next == by_address.begin() || target - section->address >= section->size) return;
    const auto [address, slot] = *std::prev(next);
    slot->is_shared = true;
    if (target != address && target - address < slot->size()) slot->is_frozen = true;
  };

  const Extent wrappers = elf.find(Part::kWrappers).value_or(Extent{});
  for (const Pointer& pointer : references.pointers) {
    const auto found = by_address.find(pointer.target);
    if (found != by_address.end() && !found->second->wrapper &&
        pointer.address - wrappers.address < wrappers.size) {
      found->second->wrapper = pointer;
    } else {
      share(pointer.target);
    }
  }
  for (const uint64_t target : references.fixed) share(target);
  for (Slot& slot : slots) {
    if (slot.is_shared) slot.wrapper.reset();
  }
}

}  // namespace

std::string reason_to_leave_whole(const LibraryFacts& facts) {
  if (facts.defect) return facts.defect->detail;
  if (const std::optional<Judgement> damage = facts.damage_from_editing()) return damage->detail;
  if (facts.code.other_platform != OtherPlatform::kNone) {
    return "holds " + describe_images(facts.code);
  }
  if (!facts.code.has_section) return "";
  if (!facts.code.complete) return "keeps its device code in an unfamiliar form";
  if (!packs::needed_filler(facts.linkage).empty()) return "has its device code in packs";
  if (facts.is_object_file) return "is an object file, which nvprune can cut down";
  return facts.is_signed ? "is signed, and a change would break the signature" : "";
}

Layout::Layout(const Bytes& file)
    : bytes(file),
      is_fatbin(file.holds(0, sizeof kContainerMagic) && file.read<uint32_t>(0) == kContainerMagic),
      facts(is_fatbin ? read_contents(file, "", {}).facts : read_any_library(file)) {
  if (facts.defect || !facts.code.complete) throw_damaged("its device code cannot be read");
  // A cubin can serve fewer GPUs of its family than its entry says.
  std::vector<Version> last_of_each_family;
  for (int major = 10; major < 100; ++major) last_of_each_family.push_back({major, 9});
  const DeviceCode exact = with_unpacked_facts(file, facts, last_of_each_family);
  for (size_t index = 0; index < exact.containers.size(); ++index) {
    facts.code.containers[index].images = exact.containers[index].images;
    slots.push_back({facts.code.containers[index], Part::kContainers});
  }
  least_driver = least_driver_for_runtime(facts);

  std::optional<Extent> resources;
  if (!is_fatbin) {
    const std::unique_ptr<ObjectFile> object = open_object_file(file);
    resources = object->find(Part::kResources);
    for (const Container& each : read_further_containers(*object)) {
      slots.push_back(
          {each, lies_in(each, resources) ? Part::kResources : Part::kRelocatableContainers});
    }
  }
  std::stable_sort(slots.begin(), slots.end(), [](const Slot& a, const Slot& b) {
    return a.container.offset < b.container.offset;
  });
  uint64_t reached = 0;
  for (Slot& slot : slots) {
    if (slot.container.offset < reached) throw_damaged("its sections overlap");
    reached = slot.container.end();
    slot.is_shared = slot.part == Part::kResources;
    slot.is_frozen =
        slot.container.has_unknown_entries || slot.container.header_size != sizeof(ContainerHeader);
  }

  if (is_fatbin) return;
  if (facts.format != Format::kElf) {
    obstacle = "is for Windows";
    return;
  }
  elf = std::make_unique<ElfFile>(file, ElfFile::Sections::kRead);
  obstacle = why_references_are_unknown(*elf);
  if (!obstacle.empty()) {
    elf.reset();
    return;
  }
  const References references = references_of(*elf, slots);
  find_wrappers(*elf, Part::kContainers, references, slots);
  find_wrappers(*elf, Part::kRelocatableContainers, references, slots);
  if (resources) resource_pointers = find_resource_pointers(*resources, references, slots);
}

}  // namespace archload::host::rewrite
