#include "binary/cubin.hpp"

#include "binary/elf_file.hpp"

namespace archload::host {
namespace {

constexpr uint16_t kCudaMachine = 190;

std::string start_of_section(const ElfFile& elf, std::string_view name) {
  constexpr uint64_t kEnough = 1024;
  const Elf64_Shdr* section = elf.section(name);
  return section == nullptr
             ? ""
             : elf.bytes().read_text(section->sh_offset, std::min(section->sh_size, kEnough));
}

// From CUDA 13 on, that is one of the attributes in .nv.compat.
bool is_marked_exact(const ElfFile& elf) {
  struct Attribute {
    uint8_t format;
    uint8_t id;
    uint16_t value;
  };
  constexpr uint8_t kSized = 4;  // in this format, `value` bytes follow
  constexpr uint8_t kExactTarget = 9;
  const std::string text = start_of_section(elf, ".nv.compat");
  const MemoryBytes attributes(text);
  for (uint64_t at = 0; attributes.holds(at, sizeof(Attribute)); at += sizeof(Attribute)) {
    const auto attribute = attributes.read<Attribute>(at);
    if (attribute.id == kExactTarget) return attribute.value != 0;
    if (attribute.format == kSized) at += attribute.value;
  }
  return false;
}

Version from_tens(uint32_t number) {
  return {static_cast<int>(number / 10), static_cast<int>(number % 10)};
}

void read_old_abi(const Elf64_Ehdr& header, CubinFacts& facts) {
  constexpr uint32_t kExactFlag = 0x800;
  facts.arch = {from_tens(header.e_flags & 0xff), (header.e_flags & kExactFlag) != 0 ? 'a' : '\0'};
  if (header.e_version >= 50 && header.e_version < 130) facts.toolkit = from_tens(header.e_version);
}

void read_new_abi(const ElfFile& elf, CubinFacts& facts) {
  constexpr uint32_t kExactFlag = 0x8;
  constexpr std::string_view kRelease = "release ";
  facts.arch = {from_tens(elf.header().e_flags >> 8 & 0xff)};
  // The version of the tool that made it, and its command line.
  const std::string note = start_of_section(elf, ".note.nv.tkinfo");
  if (note.find("sm_" + facts.arch.text() + "f") != std::string::npos) facts.arch.suffix = 'f';
  if ((elf.header().e_flags & kExactFlag) != 0 || is_marked_exact(elf)) facts.arch.suffix = 'a';
  if (const size_t at = note.find(kRelease); at != std::string::npos) {
    const std::string number = split(note.substr(at + kRelease.size(), 8), ",")[0];
    facts.toolkit = Version::parse(number).value_or(Version{});
  }
}

}  // namespace

bool is_cubin(const Bytes& bytes) {
  return bytes.holds(0, offsetof(Elf64_Ehdr, e_version)) && format_of(bytes) == Format::kElf &&
         bytes.read<uint16_t>(offsetof(Elf64_Ehdr, e_machine)) == kCudaMachine;
}

CubinFacts read_cubin_facts(const Bytes& cubin) {
  constexpr int kLastOldAbi = 7;
  if (!is_cubin(cubin) || !identify_elf(cubin).readable) throw_damaged("it is not a 64-bit cubin");
  const ElfFile elf(cubin, ElfFile::Sections::kCubin);
  const Elf64_Ehdr& header = elf.header();
  const uint64_t segments = header.e_phnum * sizeof(Elf64_Phdr);
  cubin.require_present(header.e_phoff, segments);
  if (elf.sections().empty()) throw_damaged("it has no sections");
  CubinFacts facts{.size = std::max(header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr),
                                    segments == 0 ? 0 : header.e_phoff + segments)};
  for (const Elf64_Shdr& section : elf.sections()) {
    // Other kinds may describe memory on the GPU.
    if (section.sh_type <= SHT_STRTAB && cubin.holds(section.sh_offset, section.sh_size)) {
      facts.size = std::max(facts.size, section.sh_offset + section.sh_size);
    }
  }
  if (header.e_ident[EI_ABIVERSION] <= kLastOldAbi) {
    read_old_abi(header, facts);
  } else {
    read_new_abi(elf, facts);
  }
  if (facts.arch.capability.major == 0) throw_damaged("it names no architecture");
  return facts;
}

void correct_image(Image& image, const CubinFacts& cubin) {
  image.toolkit = std::max(image.toolkit, cubin.toolkit);
  if (cubin.arch == Arch{image.arch.capability, 'a'}) image.arch = cubin.arch;
}

void consult_uncompressed_cubins(const Bytes& file, std::vector<Container>& containers) {
  bool first = true;
  for (Container& container : containers) {
    for (Image& image : container.images) {
      const Entry& entry = image.entry;
      if (image.kind != ImageKind::kSass || entry.compression != Compression::kNone ||
          !(first || may_be_more_exact(image))) {
        continue;
      }
      first = false;
      try {
        const InnerBytes cubin(file, entry.offset + entry.header_size + image.unpacked_offset,
                               image.unpacked_size);
        if (is_cubin(cubin)) correct_image(image, read_cubin_facts(cubin));
      } catch (const BadFile&) {
        continue;  // its entry is then all that is known of it
      }
    }
  }
}

}  // namespace archload::host
