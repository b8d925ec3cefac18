#include "split/library.hpp"

#include "binary/containers.hpp"
#include "rewrite/check.hpp"

namespace archload::host::splitting {
namespace {

using namespace rewrite;

Version gpu_at(int place) { return {place / 10, place % 10}; }

std::string needed_name(const std::string& file_name) {
  return "$ORIGIN/" + packs::filler_file(file_name);
}

bool stays_writable(const ElfFile& elf, uint64_t address) {
  bool writable = false;
  for (const Elf64_Phdr& segment : elf.segments()) {
    if (address - segment.p_vaddr >= segment.p_memsz) continue;
    if (segment.p_type == PT_GNU_RELRO) return false;
    if (segment.p_type == PT_LOAD) writable = (segment.p_flags & PF_W) != 0;
  }
  return writable && address % sizeof(uint64_t) == 0;
}

// The container that linking adds has no kernels, and is too small to be worth a download.
bool can_leave(const Layout& layout, const Slot& slot) {
  const std::vector<Image>& images = slot.container.images;
  const auto is_in_table = [](const Image& image) {
    return image.arch.capability < gpu_at(kCapabilities - 1);
  };
  return slot.wrapper && !slot.is_frozen && !slot.container.link_stub && !images.empty() &&
         std::ranges::all_of(images, is_in_table) &&
         outline_of(slot.container).size() <= slot.size() &&
         stays_writable(*layout.elf, slot.wrapper->address);
}

}  // namespace

LibrarySplitter::LibrarySplitter(const Bytes& library) : layout_(library) {
  for (size_t index = 0; index < layout_.slots.size(); ++index) {
    if (can_leave(layout_, layout_.slots[index])) moved_.push_back(index);
  }
}

std::string LibrarySplitter::obstacle() const {
  if (!layout_.obstacle.empty()) return layout_.obstacle;
  if (moved_.empty()) return "has no container that can be moved";
  try {
    host(describe({}), "");
    return "";
  } catch (const CannotReshape& error) {
    return error.what();
  }
}

std::set<Version> LibrarySplitter::architectures() const {
  DeviceCode code;
  for (const size_t slot : moved_) code.containers.push_back(layout_.slots[slot].container);
  return capabilities_with_sass(code);
}

uint64_t LibrarySplitter::bytes_that_stay() const {
  uint64_t bytes = 0;
  for (const Slot& slot : layout_.slots) bytes += slot.size();
  for (const size_t slot : moved_) bytes -= layout_.slots[slot].size();
  return bytes;
}

Entries LibrarySplitter::needed_by(size_t slot, Version gpu) const {
  return entries_for(layout_, layout_.slots[slot], gpu, Keep::kBest);
}

const PackTable& LibrarySplitter::assign(const Architectures& architectures) {
  const uint32_t other = 1U << architectures.size();
  for (const size_t slot : moved_) {
    for (size_t pack = 0; pack < architectures.size(); ++pack) {
      for (const auto& [offset, entry] : needed_by(slot, architectures[pack])) {
        packs_of_[offset] |= 1U << pack;
      }
    }
    for (int place = 0; place < kCapabilities; ++place) {
      const Version gpu = gpu_at(place);
      for (const auto& [offset, entry] : needed_by(slot, gpu)) {
        uint32_t nearest = other;
        for (size_t pack = 0; pack < architectures.size(); ++pack) {
          const bool is_near = architectures[pack].major == gpu.major && architectures[pack] <= gpu;
          if (is_near && (packs_of_[offset] >> pack & 1) != 0) nearest = 1U << pack;
        }
        packs_of_[offset] |= nearest;
        needed_[place] |= nearest;
      }
    }
    for (const auto& [offset, entry] : entries_of(layout_.slots[slot].container)) {
      packs_of_.try_emplace(offset, other);
    }
  }
  return needed_;
}

packs::Split LibrarySplitter::describe(const SplitNote& note) const {
  packs::Split split{note};
  for (const size_t slot : moved_) split.pointers.push_back(layout_.slots[slot].wrapper->address);
  split.note.container_count = static_cast<uint32_t>(moved_.size());
  for (const auto& [offset, packs] : packs_of_) split.note.all_packs |= packs;
  std::ranges::copy(needed_, split.note.needed);
  return split;
}

Collage LibrarySplitter::host(const packs::Split& split, const std::string& file_name) const {
  Contents contents;
  for (const Slot& slot : layout_.slots) contents.push_back(old_content(layout_, slot));
  for (const size_t slot : moved_) contents[slot] = outline_of(layout_.slots[slot].container);
  return refill_and_shorten(layout_, contents,
                            Addition{needed_name(file_name), packs::kNoteSection, split.bytes()});
}

void LibrarySplitter::compress(const Sink& sink) {
  for (const size_t index : moved_) {
    const Slot& slot = layout_.slots[index];
    compressed_.add(layout_, slot, entries_of(slot.container), sink);
  }
}

Collage LibrarySplitter::pack(const SplitNote& note, int index, const Bytes& compressed) const {
  constexpr uint64_t kAlignment = 256;  // the most that nvcc gives a container
  Collage pack = Collage::zeros(sizeof(PackHeader) + moved_.size() * sizeof(uint64_t));
  std::vector<uint64_t> offsets;
  for (const size_t slot : moved_) {
    Entries entries = entries_of(layout_.slots[slot].container);
    std::erase_if(entries,
                  [&](const auto& it) { return (packs_of_.at(it.first) >> index & 1) == 0; });
    pack.pad_to(rounded_up(pack.size(), kAlignment));
    offsets.push_back(pack.size());
    pack.append(compressed_.join(layout_, entries, compressed));
  }
  pack.pad_to(rounded_up(pack.size(), kChecksumBlock));
  pack.overwrite(sizeof(PackHeader), Collage(bytes_of(offsets.data(), offsets.size())));

  Checksum checksum{};
  copy_range(pack, sizeof(PackHeader), pack.size(), [&](std::string_view chunk) {
    add_to_checksum(&checksum, chunk.data(), chunk.size());
  });
  PackHeader header{};
  std::memcpy(header.magic, ARCHLOAD_PACK_MAGIC, sizeof header.magic);
  header.version = kSplitVersion;
  header.container_count = note.container_count;
  std::ranges::copy(note.build, header.build);
  std::ranges::copy(note.packs[index], header.name);
  header.size = pack.size();
  header.checksum = checksum_value(&checksum);
  pack.overwrite(0, Collage(bytes_of(&header)));
  return pack;
}

void LibrarySplitter::check(const Bytes& host, const std::string& file_name,
                            const std::map<int, const Bytes*>& packs) const {
  const Layout after(host);
  check_outside_entries(layout_, after, needed_name(file_name));
  const packs::Split split = packs::Split::read(host);
  std::vector<uint64_t> pointers;
  for (size_t index = 0; index < after.slots.size(); ++index) {
    const Slot& is = after.slots[index];
    if (!std::ranges::binary_search(moved_, index)) {
      require(is_same_container(layout_, after, index), "a container that was to stay differs");
      continue;
    }
    const Collage outline = outline_of(layout_.slots[index].container);
    require(is.wrapper && is.size() == outline.size() &&
                same_bytes(outline, 0, host, is.container.offset, is.size()),
            "it lists other images");
    pointers.push_back(is.wrapper->address);
  }
  require(pointers == split.pointers, "its filler would write elsewhere");

  std::map<uint64_t, uint32_t> found_in;  // by an entry's offset
  for (const auto& [index, pack] : packs) {
    const std::vector<Container> containers = packs::read_pack(*pack, split.note, index);
    EntryMatcher matcher(layout_.bytes, *pack);
    for (size_t each = 0; each < moved_.size(); ++each) {
      const auto held = matcher.match(layout_.slots[moved_[each]].container, containers[each]);
      require(held.has_value(), "an image differs");
      for (const uint64_t offset : *held) found_in[offset] |= 1U << index;
    }
  }
  for (const size_t slot : moved_) {
    for (const auto& [offset, entry] : entries_of(layout_.slots[slot].container)) {
      require((found_in[offset] & split.note.all_packs) != 0, "an image is lost");
    }
    for (int place = 0; place < kCapabilities; ++place) {
      const uint32_t taken = split.note.needed[place] & split.note.install[place];
      for (const auto& [offset, entry] : needed_by(slot, gpu_at(place))) {
        require((found_in[offset] & taken) != 0, "a GPU's image is missing");
      }
    }
  }
}

}  // namespace archload::host::splitting
