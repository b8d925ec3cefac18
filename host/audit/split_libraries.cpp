#include "audit/split_libraries.hpp"

#include <fmt/core.h>

#include <list>

#include "rewrite/entries.hpp"
#include "rewrite/refill.hpp"

namespace archload::host::audit {
namespace {

using rewrite::bytes_of;
using rewrite::Collage;

// The library as the filler would leave it with all its packs, as a file that only our readers need
// to make sense of. Its containers lie in a new segment at the end.
class JoinedLibrary final : public Bytes {
 public:
  // Throws BadFile.
  explicit JoinedLibrary(const std::string& path)
      : library_(path), folder_(os::parent_path(path)), file_(Collage::of(library_)) {
    installed.split = packs::Split::read(library_);
    for (const int index : packs::members_of(installed.split.note.all_packs)) open_pack(index);
    const rewrite::Layout layout(library_);
    if (!layout.elf) throw_damaged("it " + layout.obstacle);
    add_containers(layout);
    hide_filler(*layout.elf, packs::needed_filler(layout.facts.linkage));
  }

  uint64_t size() const override { return file_.size(); }

  InstalledPacks installed;

 private:
  struct Pack {
    explicit Pack(const std::string& path) : bytes(path) {}
    FileBytes bytes;
    std::vector<Container> containers;
  };

  void copy(uint64_t offset, void* to, size_t count) const override {
    file_.read_into(offset, to, count);
  }

  void open_pack(int index) {
    const SplitNote& note = installed.split.note;
    const std::string name = packs::pack_file(note.file, note.packs[index]);
    const std::string path = os::join_path(folder_, name);
    if (!os::identify(path)) {
      installed.absent |= 1U << index;
      return;
    }
    try {
      std::list<Pack> opened;
      Pack& pack = opened.emplace_back(path);
      pack.containers = packs::read_pack(pack.bytes, note, index);
      packs_.splice(packs_.end(), opened);
    } catch (const BadFile& error) {
      installed.refused[index] = name + " " + error.what();
    } catch (const os::UnreadableFile& error) {
      installed.refused[index] = name + " " + error.what();
    }
  }

  // An image that several GPUs pick is in the pack of each.
  Collage gather(size_t index) const {
    Collage entries;
    std::set<std::string> earlier;
    for (const Pack& pack : packs_) {
      std::set<std::string> own;
      for (const auto& [offset, entry] : rewrite::entries_of(pack.containers[index])) {
        const std::string header = pack.bytes.read_text(offset, entry.header_size);
        if (!earlier.contains(header))
          entries.append(Collage::of(pack.bytes, offset, entry.size()));
        own.insert(header);
      }
      earlier.merge(own);
    }
    Collage container = rewrite::container_of(entries);
    if (entries.size() == 0) container.append(Collage::zeros(rewrite::kZerosAfterEmptied));
    return container;
  }

  void add_containers(const rewrite::Layout& layout) {
    constexpr uint64_t kAddress = 1ULL << 46;
    constexpr uint64_t kPage = 64 << 10;
    std::map<uint64_t, size_t> by_pointer;
    for (const uint64_t pointer : installed.split.pointers) {
      by_pointer.emplace(pointer, by_pointer.size());
    }
    const ElfFile& elf = *layout.elf;
    const uint64_t start = rewrite::rounded_up(file_.size(), kPage);
    file_.pad_to(start);
    for (const Part part : {Part::kContainers, Part::kRelocatableContainers}) {
      const Elf64_Shdr* old = elf.section(section_name(part));
      const uint64_t section_start = file_.size();
      for (const rewrite::Slot& slot : layout.slots) {
        if (slot.part != part) continue;
        const auto moved = by_pointer.extract(slot.wrapper ? slot.wrapper->address : 0);
        if (slot.wrapper) rewrite::redirect(*slot.wrapper, kAddress + file_.size(), file_);
        file_.append(moved ? gather(moved.mapped())
                           : Collage::of(library_, slot.container.offset,
                                         slot.size() + slot.container.zeros_after));
      }
      if (file_.size() == section_start) continue;
      Elf64_Shdr section = *old;
      section.sh_offset = section_start;
      section.sh_addr = kAddress + section_start;
      section.sh_size = file_.size() - section_start;
      const auto index = static_cast<uint64_t>(old - elf.sections().data());
      file_.overwrite(elf.header().e_shoff + index * sizeof section, Collage(bytes_of(&section)));
    }
    if (!by_pointer.empty()) throw_damaged("the note about its packs does not fit its wrappers");

    std::vector<Elf64_Phdr> segments = elf.segments();
    const uint64_t size = file_.size() - start;
    segments.push_back(
        {PT_LOAD, PF_R, start, kAddress + start, kAddress + start, size, size, kPage});
    Elf64_Ehdr header = elf.header();
    header.e_phoff = file_.size();
    ++header.e_phnum;
    file_.append(Collage(bytes_of(segments.data(), segments.size())));
    file_.overwrite(0, Collage(bytes_of(&header)));
  }

  // One that is not there stays among the libraries that are needed, and is missed as any other.
  void hide_filler(const ElfFile& elf, const std::string& needed) {
    if (!os::is_file(os::join_path(folder_, needed.substr(needed.find('/') + 1)))) return;
    for (const Elf64_Shdr& section : elf.sections()) {
      if (section.sh_type != SHT_DYNAMIC || section.sh_link >= elf.sections().size()) continue;
      const uint64_t texts = elf.sections()[section.sh_link].sh_offset;
      for (uint64_t at = 0; at + sizeof(Elf64_Dyn) <= section.sh_size; at += sizeof(Elf64_Dyn)) {
        const auto entry = library_.read<Elf64_Dyn>(section.sh_offset + at);
        if (entry.d_tag != DT_NEEDED || library_.string_at(texts + entry.d_un.d_val) != needed)
          continue;
        const Elf64_Dyn meaningless{DT_DEBUG, {0}};
        file_.overwrite(section.sh_offset + at, Collage(bytes_of(&meaningless)));
      }
    }
  }

  FileBytes library_;
  std::string folder_;
  std::list<Pack> packs_;
  Collage file_;
};

}  // namespace

std::optional<Judgement> InstalledPacks::lack_for(Version gpu) const {
  const size_t place = packs::place_of(gpu);
  for (const auto& [index, problem] : refused) {
    if ((split.note.needed[place] >> index & 1) == 0) continue;
    return Judgement{Verdict::kNoImage, "cannot use its pack: " + problem,
                     "Run: " + split.install_command(1U << index, " --force-reinstall")};
  }
  if ((split.note.needed[place] & absent) == 0) return std::nullopt;
  return Judgement{
      Verdict::kNoImage,
      fmt::format("has its code for {} in a wheel that is not installed", Arch{gpu}.folder()),
      "Run: " + split.install_command(split.note.install[place])};
}

std::optional<InstalledPacks> read_with_packs(const std::string& path,
                                              const std::vector<Version>& gpus,
                                              Contents& contents) {
  if (contents.facts.defect || packs::needed_filler(contents.facts.linkage).empty()) {
    return std::nullopt;
  }
  try {
    const JoinedLibrary joined(path);
    contents = read_contents(joined, os::file_name(path), gpus);
    return joined.installed;
  } catch (const BadFile& error) {
    contents.facts.defect = {Verdict::kNotALibrary,
                             fmt::format("is a damaged split library: {}", error.what()),
                             "Install it again."};
    contents.facts.flaw = Flaw::kDamaged;
  } catch (const os::UnreadableFile& error) {
    contents.facts.defect = {Verdict::kUnreadable, error.what(), "Install it again."};
    contents.facts.flaw = Flaw::kUnreadable;
  }
  return std::nullopt;
}

std::unique_ptr<Bytes> open_with_packs(const std::string& path) {
  auto file = std::make_unique<FileBytes>(path);
  if (packs::needed_filler(read_library(*file, Depth::kLinkage, Format::kElf).linkage).empty()) {
    return file;
  }
  return std::make_unique<JoinedLibrary>(path);
}

}  // namespace archload::host::audit
