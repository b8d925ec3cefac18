#include "packs/split_library.hpp"

#include <fmt/core.h>

#include "binary/containers.hpp"
#include "binary/elf_file.hpp"
#include "binary/limits.hpp"

namespace archload::host::packs {
namespace {

template <size_t Size>
bool is_plain_text(const char (&field)[Size]) {
  return field[Size - 1] == 0 && (field[0] == 0 || is_plain(field, "!"));
}

}  // namespace

std::string pack_file(const std::string& library_name, const std::string& pack) {
  return fmt::format("{}/{}.{}", kFolder, library_name, pack);
}

std::string filler_file(const std::string& library_name) {
  return pack_file(library_name, "filler");
}

bool is_in_packs_folder(const std::string& path) {
  return os::file_name(os::parent_path(path)) == kFolder;
}

std::string needed_filler(const Linkage& linkage) {
  for (const std::string& name : linkage.needed) {
    if (name.starts_with(fmt::format("$ORIGIN/{}/", kFolder)) && name.ends_with(".filler")) {
      return name;
    }
  }
  return "";
}

std::vector<int> members_of(uint32_t packs) {
  std::vector<int> members;
  for (int index = 0; index < kMostPacks; ++index) {
    if ((packs >> index & 1) != 0) members.push_back(index);
  }
  return members;
}

Split Split::read(const Bytes& library) {
  const ElfFile elf(library, ElfFile::Sections::kRead);
  const Elf64_Shdr* section = elf.section(kNoteSection);
  if (section == nullptr) throw_damaged("the note about its packs is gone");
  const InnerBytes bytes(library, section->sh_offset, section->sh_size);
  if (bytes.read<uint32_t>(offsetof(SplitNote, version)) != kSplitVersion) {
    throw_damaged("it was split by another version of archload");
  }
  Split split{bytes.read<SplitNote>(0)};
  const SplitNote& note = split.note;
  if (note.container_count > limits::kImages || !is_plain_text(note.distribution) ||
      !is_plain_text(note.release) || note.file[sizeof note.file - 1] != 0 ||
      contains(std::string_view(note.file), '/') ||
      !std::ranges::all_of(note.packs, is_plain_text<kPackNameSize>)) {
    throw_damaged("the note about its packs makes no sense");
  }
  split.pointers = bytes.read_array<uint64_t>(sizeof note, note.container_count);
  return split;
}

std::string Split::bytes() const {
  const size_t table_size = pointers.size() * sizeof(uint64_t);
  SplitNote whole = note;
  whole.owner_size = sizeof ARCHLOAD_NOTE_OWNER;
  whole.content_size = static_cast<uint32_t>(sizeof note - offsetof(SplitNote, stamp) + table_size);
  whole.version = kSplitVersion;
  std::memcpy(whole.owner, ARCHLOAD_NOTE_OWNER, sizeof ARCHLOAD_NOTE_OWNER);
  return std::string(reinterpret_cast<const char*>(&whole), sizeof whole)
      .append(reinterpret_cast<const char*>(pointers.data()), table_size);
}

std::string Split::install_command(uint32_t packs, std::string_view options) const {
  std::string command = fmt::format("pip install{}", options);
  for (const int index : members_of(packs)) {
    command += fmt::format(" '{}-{}=={}'", note.distribution, note.packs[index], note.release);
  }
  return command;
}

std::vector<Container> read_pack(const Bytes& pack, const SplitNote& note, int index) {
  constexpr uint64_t kChunk = 256 << 10;
  const auto refuse_if = [](const char* problem) {
    if (problem != nullptr) throw_damaged(problem);
  };
  if (pack.size() < sizeof(PackHeader)) refuse_if("is cut short");
  const auto header = pack.read<PackHeader>(0);
  refuse_if(pack_header_problem(&header, pack.size(), &note, index));
  Checksum checksum{};
  std::string chunk;
  for (uint64_t at = sizeof header; at < pack.size(); at += kChunk) {
    chunk.resize(std::min(kChunk, pack.size() - at));
    pack.read_into(at, chunk.data(), chunk.size());
    add_to_checksum(&checksum, chunk.data(), chunk.size());
  }
  refuse_if(pack_checksum_problem(&header, &checksum));

  const auto offsets = pack.read_array<uint64_t>(sizeof header, header.container_count);
  const uint64_t start = sizeof header + offsets.size() * sizeof(uint64_t);
  DeviceCode code = read_containers(pack, {start, pack.size() - start});
  if (!code.complete || !std::ranges::equal(code.containers, offsets, [](const auto& it, auto at) {
        return it.offset == at && at % 8 == 0 && it.header_size == kContainerHeaderSize &&
               !it.has_unknown_entries;
      })) {
    refuse_if("is damaged: a container makes no sense");
  }
  return std::move(code.containers);
}

}  // namespace archload::host::packs
