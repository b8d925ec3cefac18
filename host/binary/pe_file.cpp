#include "binary/pe_file.hpp"

#include <fmt/core.h>

#include "binary/limits.hpp"

namespace archload::host {
namespace {

struct FileHeader {
  uint32_t signature;
  uint16_t machine;
  uint16_t sections;
  uint32_t unused[3];
  uint16_t optional_header_size;
  uint16_t characteristics;
};

struct OptionalHeader {
  uint16_t magic;
  uint8_t unused_2[22];
  uint64_t image_base;
  uint8_t unused_32[76];
  uint32_t directories;
};
static_assert(sizeof(FileHeader) == 24 && sizeof(OptionalHeader) == 112);

struct ImportEntry {
  uint32_t symbols;
  uint32_t unused[2];
  uint32_t name;
  uint32_t addresses;
};

struct Exports {
  uint32_t unused[3];
  uint32_t library_name;
  uint32_t unused_16[2];
  uint32_t name_count;
  uint32_t unused_28;
  uint32_t names;
};

constexpr uint64_t kHeaderOffsetAt = 0x3c;
constexpr uint32_t kSignature = 0x4550;  // "PE"
constexpr uint16_t kDllFlag = 0x2000;
constexpr uint16_t k32Bit = 0x10b;
constexpr uint16_t k64Bit = 0x20b;
constexpr size_t kExportDirectory = 0;
constexpr size_t kImportDirectory = 1;
constexpr size_t kCertificateDirectory = 4;
constexpr size_t kRelocationDirectory = 5;

}  // namespace

PeFile::PeFile(const Bytes& bytes) : bytes_(bytes) {
  bytes.require_present(kHeaderOffsetAt, sizeof(uint32_t));
  const uint64_t header_at = bytes.read<uint32_t>(kHeaderOffsetAt);
  bytes.require_present(header_at, sizeof(FileHeader));
  const auto header = bytes.read<FileHeader>(header_at);
  if (header.signature != kSignature) throw_damaged("it has no PE header");
  machine_ = header.machine;
  is_dll_ = (header.characteristics & kDllFlag) != 0;

  const uint64_t optional_at = header_at + sizeof header;
  const uint64_t table_at = optional_at + header.optional_header_size;
  bytes.require_present(optional_at,
                        header.optional_header_size + header.sections * sizeof(Section));
  const InnerBytes optional(bytes, optional_at, header.optional_header_size);
  const auto magic = optional.read<uint16_t>(0);
  if (magic == k32Bit) return;
  if (magic != k64Bit) throw_damaged("its word size is unknown");
  if (header.sections > limits::kSegments) throw_damaged("its section table makes no sense");
  const auto fields = optional.read<OptionalHeader>(0);
  image_base_ = fields.image_base;
  directories_ = optional.read_array<Directory>(sizeof fields, std::min(fields.directories, 16U));
  sections_ = bytes.read_array<Section>(table_at, header.sections);
  // Last first, as that tells how long the whole should be.
  for (auto section = sections_.rbegin(); section != sections_.rend(); ++section) {
    bytes.require_present(section->offset, section->file_size);
  }
  readable_ = true;
  // A download that reserves its room first leaves zeros where it stopped.
  if (const uint32_t relocations = directory(kRelocationDirectory);
      relocations != 0 && bytes.read<uint64_t>(offset_of(relocations)) == 0) {
    throw BadFile(Flaw::kTruncated, "is truncated: it has its full length, but ends in zeros");
  }
}

std::string PeFile::machine() const {
  constexpr std::pair<uint16_t, const char*> kMachines[] = {
      {0x8664, "x86-64"}, {0xaa64, "aarch64"}, {0x14c, "x86"}, {0x1c4, "arm"}};
  std::string name = fmt::format("processor {}", machine_);
  for (const auto& [number, known] : kMachines) {
    if (number == machine_) name = known;
  }
  return readable_ ? name : name + " (32-bit)";
}

std::optional<Extent> PeFile::find(Part part) const {
  std::string wanted(part == Part::kManifest ? ".archld" : section_name(part));
  wanted.resize(sizeof(Section::name));
  for (const Section& section : sections_) {
    if (std::string_view(section.name, sizeof section.name) != wanted || section.file_size == 0) {
      continue;
    }
    return Extent{section.offset, std::min(section.virtual_size, section.file_size),
                  image_base_ + section.address};
  }
  return std::nullopt;
}

bool PeFile::is_signed() const { return directory(kCertificateDirectory) != 0; }

uint32_t PeFile::directory(size_t index) const {
  return index < directories_.size() ? directories_[index].address : 0;
}

std::vector<Extent> PeFile::data() const {
  constexpr uint32_t kCodeOrDiscarded = 0x22000000;
  std::vector<Extent> extents;
  for (const Section& section : sections_) {
    if ((section.flags & kCodeOrDiscarded) != 0 || section.file_size == 0) continue;
    extents.push_back({section.offset, section.file_size, image_base_ + section.address});
  }
  return extents;
}

std::optional<uint64_t> PeFile::offset_of_address(uint64_t address) const {
  address -= image_base_;
  for (const Section& section : sections_) {
    if (address >= section.address && address - section.address < section.file_size) {
      return section.offset + (address - section.address);
    }
  }
  return std::nullopt;
}

uint64_t PeFile::offset_of(uint64_t address) const {
  const std::optional<uint64_t> offset = offset_of_address(image_base_ + address);
  if (!offset) throw_damaged("its tables point outside it");
  return *offset;
}

Linkage PeFile::linkage() const {
  Linkage linkage;
  linkage.is_shared_library = is_dll_;
  if (const uint32_t exports = directory(kExportDirectory)) {
    const uint32_t name = bytes_.read<Exports>(offset_of(exports)).library_name;
    if (name != 0) linkage.soname = bytes_.string_at(offset_of(name));
  }
  for (Import& import : import_table()) append_unique(linkage.needed, std::move(import.library));
  return linkage;
}

std::vector<PeFile::Import> PeFile::import_table() const {
  std::vector<Import> table;
  const uint32_t start = directory(kImportDirectory);
  uint64_t text_read = 0;
  for (uint64_t index = 0; start != 0 && index < limits::kDynamicEntries; ++index) {
    const auto entry = bytes_.read<ImportEntry>(offset_of(start + index * sizeof(ImportEntry)));
    if (entry.name == 0) break;
    table.push_back({bytes_.string_at(offset_of(entry.name)),
                     entry.symbols != 0 ? entry.symbols : entry.addresses});
    text_read += table.back().library.size();
    if (text_read > limits::kLinkageTextBytes) throw_damaged("its import table is too large");
  }
  return table;
}

Strings PeFile::imports_from(std::string_view library) const {
  constexpr uint64_t kByNumber = uint64_t{1} << 63;
  constexpr uint64_t kHintBytes = 2;
  Strings names;
  uint64_t bytes_read = 0;
  for (const Import& import : import_table()) {
    if (!same_library_name(import.library, library)) continue;
    for (uint64_t at = import.symbols;; at += sizeof(uint64_t)) {
      const auto symbol = bytes_.read<uint64_t>(offset_of(at));
      if (symbol == 0) break;
      bytes_read += sizeof symbol;
      if (symbol < kByNumber) {
        bytes_read += names.emplace_back(bytes_.string_at(offset_of(symbol + kHintBytes))).size();
      }
      if (bytes_read > limits::kSymbolTextBytes) throw_damaged("its import table is too large");
    }
  }
  return names;
}

std::vector<DynamicSymbol> PeFile::exports() const {
  const uint32_t address = directory(kExportDirectory);
  if (address == 0) return {};
  const auto table = bytes_.read<Exports>(offset_of(address));
  if (table.name_count == 0) return {};
  if (table.name_count > limits::kSymbols) throw_damaged("its export table is too large");
  std::vector<DynamicSymbol> symbols;
  uint64_t text_read = 0;
  for (const uint32_t name :
       bytes_.read_array<uint32_t>(offset_of(table.names), table.name_count)) {
    symbols.push_back({.name = bytes_.string_at(offset_of(name)), .defined = true});
    text_read += symbols.back().name.size();
    if (text_read > limits::kSymbolTextBytes) throw_damaged("its export table is too large");
  }
  return symbols;
}

}  // namespace archload::host
