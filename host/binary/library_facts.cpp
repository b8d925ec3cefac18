#include "binary/library_facts.hpp"

#include "base/error.hpp"
#include "binary/elf_file.hpp"
#include "binary/limits.hpp"
#include "binary/pe_file.hpp"
#include "os/process.hpp"

namespace archload::host {
namespace {

void read_manifest(const ObjectFile& file, LibraryFacts& facts) {
  const std::optional<Extent> section = file.find(Part::kManifest);
  if (!section) return;
  if (section->size > limits::kManifestBytes) {
    facts.manifest_problem = "it is larger than " + human_bytes(limits::kManifestBytes);
    return;
  }
  try {
    facts.manifest = parse_manifest(file.bytes().read_text(section->offset, section->size));
  } catch (const HostError& error) {
    facts.manifest_problem = error.what();
  }
}

void read_elf(const Bytes& bytes, Depth depth, LibraryFacts& facts) {
  const ElfIdentity identity = identify_elf(bytes);
  facts.machine = identity.machine;
  if (!identity.readable) return;
  const bool everything = depth == Depth::kEverything;
  const ElfFile elf(bytes, everything ? ElfFile::Sections::kRead : ElfFile::Sections::kIgnore);
  facts.is_object_file = elf.header().e_type == ET_REL;
  facts.linkage = read_linkage(elf);
  if (!everything) return;
  facts.code = read_device_code(elf);
  read_manifest(elf, facts);
}

void read_pe(const Bytes& bytes, Depth depth, LibraryFacts& facts) {
  const PeFile pe(bytes);
  facts.machine = pe.machine();
  if (!pe.readable()) return;
  facts.is_signed = pe.is_signed();
  facts.linkage = pe.linkage();
  if (depth != Depth::kEverything) return;
  facts.code = read_device_code(pe);
  read_manifest(pe, facts);
}

void record_flaw(Flaw flaw, const std::string& detail, Format expected, LibraryFacts& facts) {
  const std::string replace =
      fmt::format("Replace it with the plugin's {} build.", system_name(expected));
  facts.flaw = flaw;
  switch (flaw) {
    case Flaw::kUnreadable:
      facts.defect = {Verdict::kUnreadable, detail,
                      "Make it a regular file that this user can read."};
      return;
    case Flaw::kOtherFormat:
      facts.defect = {Verdict::kNotALibrary, detail, replace};
      return;
    case Flaw::kLfsPointer:
      facts.defect = {Verdict::kNotALibrary, detail, "Run `git lfs pull` to fetch the real file."};
      return;
    case Flaw::kTruncated:
      facts.defect = {Verdict::kTruncated, detail,
                      "Download or copy it again, and check that the disk is not full."};
      return;
    case Flaw::kDamaged:
      facts.defect = {Verdict::kNotALibrary,
                      fmt::format("is a damaged {} file: {}", format_name(facts.format), detail),
                      replace};
      return;
  }
}

LibraryFacts unreadable(const os::UnreadableFile& error) {
  LibraryFacts facts;
  record_flaw(Flaw::kUnreadable, error.what(), kNativeFormat, facts);
  return facts;
}

}  // namespace

bool LibraryFacts::loadable_here() const {
  return !defect && format == kNativeFormat && machine == native_machine_name() &&
         linkage.is_shared_library;
}

std::optional<Judgement> LibraryFacts::damage_from_editing() const {
  constexpr uint64_t kSmallestPage = 4096;
  constexpr const char* kRemedy =
      "Build it again. If patchelf must edit it, use 0.19 or later, and strip the file first.";
  if (linkage.largest_page < kSmallestPage) {
    return Judgement{Verdict::kLoadFailed,
                     "has a segment that is not page-aligned, so no system can map it", kRemedy};
  }
  if (!code.wrappers_lead_nowhere) return std::nullopt;
  return Judgement{Verdict::kLoadFailed,
                   "registers its device code at a place that holds none, as when patchelf has "
                   "moved .nv_fatbin",
                   kRemedy};
}

LibraryFacts read_library(const Bytes& bytes, Depth depth, Format expected) {
  LibraryFacts facts;
  try {
    facts.format = format_of(bytes);
    if (facts.format != expected) throw_other_format(bytes, expected);
    (expected == Format::kPe ? read_pe : read_elf)(bytes, depth, facts);
  } catch (const BadFile& bad) {
    record_flaw(bad.flaw(), bad.what(), expected, facts);
  }
  return facts;
}

LibraryFacts read_library(const std::string& path, Depth depth, Format expected) {
  try {
    return read_library(FileBytes(path), depth, expected);
  } catch (const os::UnreadableFile& error) {
    return unreadable(error);
  }
}

LibraryFacts read_any_library(const Bytes& bytes, Format likeliest) {
  const Format found = format_of(bytes);
  return read_library(bytes, Depth::kEverything, found != Format::kOther ? found : likeliest);
}

LibraryFacts read_any_library(const std::string& path) {
  const Format named = format_by_name(path);
  try {
    return read_any_library(FileBytes(path), named != Format::kOther ? named : kNativeFormat);
  } catch (const os::UnreadableFile& error) {
    return unreadable(error);
  }
}

std::unique_ptr<ObjectFile> open_object_file(const Bytes& bytes) {
  if (format_of(bytes) == Format::kPe) {
    auto pe = std::make_unique<PeFile>(bytes);
    return pe->readable() ? std::move(pe) : nullptr;
  }
  if (!identify_elf(bytes).readable) return nullptr;
  return std::make_unique<ElfFile>(bytes, ElfFile::Sections::kRead);
}

LibraryFacts inspect_library(const std::string& path) {
  LibraryFacts facts = read_any_library(path);
  if (!facts.defect) return facts;
  fail(os::identify(path) ? ARCHLOAD_UNUSABLE : ARCHLOAD_NOT_FOUND, "{} {} ({}).", printable(path),
       facts.defect->detail, verdict_name(facts.defect->verdict));
}

std::vector<DynamicSymbol> read_dynamic_symbols(const std::string& path) {
  try {
    const FileBytes bytes(path);
    if (format_of(bytes) == Format::kPe) return PeFile(bytes).exports();
    if (!identify_elf(bytes).readable) return {};
    return read_dynamic_symbols(ElfFile(bytes, ElfFile::Sections::kRead));
  } catch (const BadFile&) {
    return {};
  } catch (const os::UnreadableFile&) {
    return {};
  }
}

Strings read_imports(const std::string& path, std::string_view library) {
  try {
    const FileBytes bytes(path);
    return format_of(bytes) == Format::kPe ? PeFile(bytes).imports_from(library) : Strings{};
  } catch (const BadFile&) {
    return {};
  } catch (const os::UnreadableFile&) {
    return {};
  }
}

std::string native_machine_name() { return machine_name(os::native_machine()); }

}  // namespace archload::host
