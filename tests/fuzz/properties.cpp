#include "fuzz/properties.hpp"

#include <archload/plugin.h>

#include "base/error.hpp"
#include "binary/elf_file.hpp"
#include "binary/library_facts.hpp"
#include "cuda/coverage.hpp"
#include "cuda/least_driver.hpp"
#include "fuzz/forged.hpp"

namespace archload::test {
namespace {

using namespace archload::host;

constexpr size_t kWrapperSize = 24;

void check_printable(std::string_view text) {
  const std::string safe = printable(text);
  require(
      std::none_of(safe.begin(), safe.end(), [](unsigned char c) { return c < 0x20 || c == 0x7f; }),
      "printable text has no control character");
  require(printable(safe) == safe, "printable text is left as it is");
}

// A minimal ELF file around the two sections, so that no mutation is spent on its headers.
std::string wrap_sections(std::string_view wrappers, std::string_view containers) {
  using namespace std::string_view_literals;
  const std::string_view contents[] = {"\0.nvFatBinSegment\0.nv_fatbin\0"sv, wrappers, containers};
  const Elf64_Word names[] = {0, 1, 18};
  Elf64_Ehdr header{};
  header.e_shoff = sizeof header;
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shnum = std::size(contents);
  std::string table;
  std::string body;
  for (size_t index = 0; index < header.e_shnum; ++index) {
    Elf64_Shdr section{};
    section.sh_name = names[index];
    section.sh_type = SHT_PROGBITS;
    section.sh_addr = 8;
    section.sh_offset = sizeof header + header.e_shnum * sizeof section + body.size();
    section.sh_size = contents[index].size();
    table += bytes_of(section);
    body += contents[index];
  }
  return bytes_of(header) + table + body;
}

std::string section_of(std::string_view file, std::string_view name) {
  const MemoryBytes bytes(file);
  const ElfFile elf(bytes, ElfFile::Sections::kRead);
  const Elf64_Shdr* section = elf.section(name);
  return section != nullptr ? bytes.read_text(section->sh_offset, section->sh_size) : "";
}

}  // namespace

void require(bool holds, const char* property) {
  if (!holds) throw BrokenProperty(property);
}

void check_device_code(const DeviceCode& code, uint64_t file_size) {
  uint64_t bytes = 0;
  for (const ImageGroup& group : group_images(code)) bytes += group.bytes;
  require(bytes <= file_size, "the images fit in the file");
  check_printable(describe_images(code));
  for (const Version gpu : kListedGpus) {
    const Coverage coverage = coverage_of(code, gpu);
    const bool familiar = code.complete || code.other_platform != OtherPlatform::kNone;
    require(familiar || coverage == Coverage::kUnknown, "what is unfamiliar is unknown");
    require(coverage != Coverage::kNone || deciding_image(code, gpu, Service::kAny) == nullptr,
            "none means no image fits");
    require(
        coverage != Coverage::kNone || coverage_of(code, gpu, Version{12, 0}) == Coverage::kNone,
        "an older driver serves no more");
  }
}

bool check_elf(std::string_view file) {
  const MemoryBytes bytes(file);
  const LibraryFacts linkage_only = read_library(bytes, Depth::kLinkage);
  const LibraryFacts facts = read_library(bytes);
  if (facts.defect) {
    require(!facts.defect->detail.empty() && !facts.defect->ok(), "a defect is described");
    return false;
  }
  require(!linkage_only.defect && linkage_only.linkage.needed == facts.linkage.needed,
          "reading less finds the same dependencies");
  for (const std::string& needed : facts.linkage.needed) check_printable(needed);
  check_printable(newest_needed(facts.linkage, "GLIBC_"));
  check_device_code(facts.code, file.size());
  if (!identify_elf(bytes).readable) return false;
  try {
    return !read_dynamic_symbols(ElfFile(bytes, ElfFile::Sections::kRead)).empty();
  } catch (const BadFile&) {
    return false;
  }
}

bool check_images(std::string_view input) {
  if (input.empty()) return false;
  const size_t split =
      std::min(input.size(), 1 + static_cast<unsigned char>(input[0]) * kWrapperSize);
  const std::string file = wrap_sections(input.substr(1, split - 1), input.substr(split));
  const MemoryBytes bytes(file);
  const DeviceCode code = read_device_code(ElfFile(bytes, ElfFile::Sections::kRead));
  check_device_code(code, input.size());
  return code.complete;
}

bool check_manifest(std::string_view section) {
  check_printable(section);
  Manifest manifest;
  try {
    manifest = parse_manifest(section);
  } catch (const HostError& error) {
    require(printable(error.what()) == error.what(), "an error quotes the file safely");
    return false;
  }
  for (const Schema& op : manifest.ops) {
    require(op.args.size() <= ARCHLOAD_MAX_ARGS, "arguments fit a call's stack");
    require(find_op(manifest.ops, op.name) == &op, "op names are unique");
    require(compatible(op, parse_schema(op.text)), "a schema's text gives the same schema");
    for (const SchemaArg& arg : op.args) {
      const uint32_t tag = arg.default_value ? arg.default_value->tag : arg.tag;
      require(tag == arg.tag || (arg.optional && tag == ARCHLOAD_VALUE_NONE),
              "a default fits its type");
    }
  }
  return true;
}

std::string images_seed(std::string_view plugin_file) {
  const std::string wrappers = section_of(plugin_file, ".nvFatBinSegment");
  return static_cast<char>(wrappers.size() / kWrapperSize) + wrappers +
         section_of(plugin_file, ".nv_fatbin");
}

std::string manifest_seed(std::string_view plugin_file) {
  return section_of(plugin_file, ARCHLOAD_MANIFEST_SECTION);
}

}  // namespace archload::test
