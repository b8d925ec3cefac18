#include "images/contents.hpp"

#include <fmt/core.h>

#include "binary/containers.hpp"
#include "binary/cubin.hpp"
#include "binary/elf_file.hpp"
#include "images/archive.hpp"
#include "images/embedded.hpp"
#include "images/unpacked_facts.hpp"

namespace archload::host {
namespace {

constexpr std::string_view kFatbinMagic = "\x50\xed\x55\xba";

std::string_view extension_of(std::string_view name) {
  const size_t dot = name.rfind('.');
  return dot == std::string_view::npos ? "" : name.substr(dot + 1);
}

std::optional<FileKind> loose_kind_by_name(std::string_view name) {
  const std::string extension = lowercase(extension_of(name));
  for (const FileKind kind : {FileKind::kCubin, FileKind::kFatbin, FileKind::kPtx}) {
    if (extension == file_kind_name(kind)) return kind;
  }
  return std::nullopt;
}

// As in kernels.cubin.gz.
std::optional<FileKind> packed_kind_by_name(std::string_view name) {
  constexpr std::string_view kPacked[] = {"gz", "zst", "xz", "bz2", "lz4", "zip"};
  if (!contains(kPacked, extension_of(name))) return std::nullopt;
  return loose_kind_by_name(name.substr(0, name.rfind('.')));
}

void append_at(uint64_t offset, std::vector<Container> more, std::vector<Container>& all) {
  for (Container& container : more) {
    container.offset += offset;
    for (Image& image : container.images) image.entry.offset += offset;
    all.push_back(std::move(container));
  }
}

std::vector<Container> embedded_in(const ObjectFile& file) {
  std::vector<Extent> data = file.data();
  for (const Part part : {Part::kContainers, Part::kRelocatableContainers, Part::kRocmCode}) {
    if (const std::optional<Extent> known = file.find(part)) {
      std::erase_if(data, [&](const Extent& extent) { return extent.offset == known->offset; });
    }
  }
  return find_embedded(file.bytes(), data);
}

// Nothing has linked its relocatable units yet, so each stands for itself.
void add_object(const Bytes& object, uint64_t offset, Contents& contents) {
  const ElfFile elf(object, ElfFile::Sections::kRead);
  DeviceCode& code = contents.facts.code;
  for (const Part part : {Part::kContainers, Part::kRelocatableContainers}) {
    const std::optional<Extent> section = elf.find(part);
    if (!section) continue;
    DeviceCode own = read_containers(object, *section);
    consult_uncompressed_cubins(object, own.containers);
    code.complete = own.complete && (code.complete || !code.has_section);
    code.has_section = true;
    append_at(offset, std::move(own.containers), code.containers);
  }
  append_at(offset, embedded_in(elf), contents.embedded);
}

void read_archive(const Bytes& bytes, Contents& contents) {
  for (const Extent& member : read_archive_members(bytes)) {
    const InnerBytes object(bytes, member.offset, member.size);
    if (format_of(object) == Format::kElf && !is_cubin(object) && identify_elf(object).readable) {
      if (contents.facts.machine.empty()) contents.facts.machine = identify_elf(object).machine;
      add_object(object, member.offset, contents);
    } else {
      append_at(0, find_embedded(bytes, {member}), contents.embedded);
    }
  }
}

void read_binary(const Bytes& bytes, Format named, Contents& contents) {
  LibraryFacts& facts = contents.facts;
  facts = read_any_library(bytes, named != Format::kOther ? named : kNativeFormat);
  if (facts.defect) return;
  // Whatever is named as a library is judged as one.
  if (named == Format::kOther && !facts.linkage.is_shared_library) {
    contents.kind = facts.is_object_file ? FileKind::kObject : FileKind::kProgram;
  }
  if (contents.kind == FileKind::kObject) {
    facts.code = {};
    add_object(bytes, 0, contents);
  } else if (const std::unique_ptr<ObjectFile> file = open_object_file(bytes)) {
    contents.embedded = embedded_in(*file);
    // Without wrappers nothing registers these, so they are as data that the file loads by itself.
    const std::optional<Extent> section = file->find(Part::kContainers);
    if (section && !file->find(Part::kWrappers)) {
      facts.code.complete = read_containers(bytes, *section).complete;
    }
  }
}

DeviceCode read_fatbin(const Bytes& bytes) {
  bytes.require_present(0, sizeof(ContainerHeader));
  const auto header = bytes.read<ContainerHeader>(0);
  bytes.require_present(header.header_size, header.entries_size);
  DeviceCode code = read_containers(bytes, {0, bytes.size()});
  consult_uncompressed_cubins(bytes, code.containers);
  return code;
}

void read_by_start(const Bytes& bytes, std::string_view name, Contents& contents) {
  const std::string start = bytes.read_text(0, std::min<uint64_t>(bytes.size(), 64));
  const std::optional<FileKind> named = loose_kind_by_name(name);
  DeviceCode& code = contents.facts.code;
  if (start.starts_with(kArchiveMagic)) {
    contents.kind = FileKind::kArchive;
    read_archive(bytes, contents);
  } else if (start.starts_with(kThinArchiveMagic)) {
    contents.kind = FileKind::kArchive;
    throw BadFile(Flaw::kOtherFormat, "is a thin archive, which does not hold its members");
  } else if (start.starts_with(kFatbinMagic)) {
    contents.kind = FileKind::kFatbin;
    code = read_fatbin(bytes);
  } else if (is_cubin(bytes)) {
    contents.kind = FileKind::kCubin;
    code = {{cubin_as_container(bytes, 0, bytes.size())}, true};
  } else if (const std::optional<FileKind> packed = packed_kind_by_name(name)) {
    contents.kind = *packed;
    code.has_section = true;
  } else if (!named) {
    read_binary(bytes, Format::kOther, contents);
  } else {
    contents.kind = *named;
    if (start.empty()) throw BadFile(Flaw::kOtherFormat, "is empty");
    if (start.starts_with("version https://git-lfs")) {
      throw BadFile(Flaw::kLfsPointer, "is a Git LFS pointer, not device code");
    }
    if (named != FileKind::kPtx) {
      throw BadFile(Flaw::kOtherFormat, fmt::format("is not a {}", file_kind_name(*named)));
    }
    code = {{ptx_as_container(bytes, 0, bytes.size())}, true};
  }
}

void record_defect(const BadFile& bad, Contents& contents) {
  const std::string detail =
      bad.flaw() == Flaw::kDamaged
          ? fmt::format("is a damaged {} file: {}", file_kind_name(contents.kind), bad.what())
          : bad.what();
  contents = {contents.kind};
  contents.facts.flaw = bad.flaw();
  contents.facts.defect = {
      bad.flaw() == Flaw::kTruncated ? Verdict::kTruncated : Verdict::kNotALibrary, detail,
      "Download or build it again."};
}

}  // namespace

Chance chance_of_device_code(std::string_view file_name) {
  // Most files of an environment are of these kinds, and need not be opened.
  constexpr std::string_view kText[] = {"py", "pyc",  "pyi", "h",    "hpp", "cuh", "c",   "cpp",
                                        "cu", "json", "txt", "html", "md",  "rst", "png", "js"};
  if (contains(kText, extension_of(file_name))) return Chance::kNone;
  const bool named = format_by_name(file_name) != Format::kOther || loose_kind_by_name(file_name) ||
                     packed_kind_by_name(file_name) || lowercase(extension_of(file_name)) == "exe";
  return named ? Chance::kByItsName : Chance::kByItsStart;
}

bool starts_like_binary(std::string_view start) {
  return start.starts_with("\177ELF") || start.starts_with(kFatbinMagic) ||
         start.starts_with(kArchiveMagic) || start.starts_with(kThinArchiveMagic);
}

Contents read_contents(const Bytes& bytes, std::string_view file_name,
                       const std::vector<Version>& gpus) {
  Contents contents;
  try {
    if (const Format named = format_by_name(file_name); named != Format::kOther) {
      read_binary(bytes, named, contents);
    } else {
      read_by_start(bytes, file_name, contents);
    }
  } catch (const BadFile& bad) {
    record_defect(bad, contents);
  }
  if (contents.facts.defect) return contents;
  std::erase_if(contents.embedded, [](const Container& one) {
    return one.entries_size == 0 && !one.has_unknown_entries;
  });
  consult_uncompressed_cubins(bytes, contents.embedded);
  contents.code = with_unpacked_facts(bytes, contents.facts, gpus);
  add_as_units(contents.code, contents.embedded);
  return contents;
}

Contents read_contents(const std::string& path, const std::vector<Version>& gpus) {
  const std::string name = os::file_name(path);
  try {
    return read_contents(FileBytes(path), name, gpus);
  } catch (const os::UnreadableFile& error) {
    Contents contents{loose_kind_by_name(name).value_or(FileKind::kLibrary)};
    contents.facts.flaw = Flaw::kUnreadable;
    contents.facts.defect = {Verdict::kUnreadable, error.what(),
                             "Make it a regular file that this user can read."};
    return contents;
  }
}

}  // namespace archload::host
