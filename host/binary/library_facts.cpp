#include "binary/library_facts.hpp"

#include <archload/plugin.h>

#include "base/error.hpp"
#include "binary/elf_file.hpp"
#include "binary/limits.hpp"
#include "os/process.hpp"

namespace archload::host {
namespace {

void read_manifest(const ElfFile& elf, LibraryFacts& facts) {
  const Elf64_Shdr* section = elf.section(ARCHLOAD_MANIFEST_SECTION);
  if (section == nullptr) return;
  if (section->sh_size > limits::kManifestBytes) {
    facts.manifest_problem = "it is larger than " + human_bytes(limits::kManifestBytes);
    return;
  }
  try {
    facts.manifest = parse_manifest(elf.bytes().read_text(section->sh_offset, section->sh_size));
  } catch (const HostError& error) {
    facts.manifest_problem = error.what();
  }
}

std::string remedy_for(const BadFile& bad) {
  if (std::string_view(bad.what()).find("Git LFS") != std::string_view::npos) {
    return "Run `git lfs pull` to fetch the real file.";
  }
  return bad.verdict() == Verdict::kTruncated
             ? "Download or copy it again, and check that the disk is not full."
             : "Replace it with the plugin's Linux build.";
}

}  // namespace

bool LibraryFacts::loadable_here() const {
  return !defect && machine == native_machine_name() && linkage.is_shared_library;
}

LibraryFacts read_library(const Bytes& bytes, Depth depth) {
  LibraryFacts facts;
  try {
    const ElfIdentity identity = identify_elf(bytes);
    facts.machine = identity.machine;
    if (!identity.readable) return facts;
    const bool everything = depth == Depth::kEverything;
    const ElfFile elf(bytes, everything ? ElfFile::Sections::kRead : ElfFile::Sections::kIgnore);
    facts.linkage = read_linkage(elf);
    if (everything) {
      facts.code = read_device_code(elf);
      read_manifest(elf, facts);
    }
  } catch (const BadFile& bad) {
    facts.defect = {bad.verdict(), bad.what(), remedy_for(bad)};
  }
  return facts;
}

LibraryFacts read_library(const std::string& path, Depth depth) {
  try {
    return read_library(FileBytes(path), depth);
  } catch (const os::UnreadableFile& error) {
    LibraryFacts facts;
    facts.defect = {Verdict::kUnreadable, error.what(),
                    "Make it a regular file that this user can read."};
    return facts;
  }
}

LibraryFacts inspect_library(const std::string& path) {
  LibraryFacts facts = read_library(path);
  if (!facts.defect) return facts;
  fail(os::identify(path) ? ARCHLOAD_UNUSABLE : ARCHLOAD_NOT_FOUND, "{} {} ({}).", printable(path),
       facts.defect->detail, verdict_name(facts.defect->verdict));
}

std::vector<DynamicSymbol> read_dynamic_symbols(const std::string& path) {
  try {
    const FileBytes bytes(path);
    if (!identify_elf(bytes).readable) return {};
    return read_dynamic_symbols(ElfFile(bytes, ElfFile::Sections::kRead));
  } catch (const BadFile&) {
    return {};
  } catch (const os::UnreadableFile&) {
    return {};
  }
}

std::string native_machine_name() { return machine_name(os::native_machine()); }

}  // namespace archload::host
