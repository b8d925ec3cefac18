#include "binary/containers.hpp"

#include "binary/limits.hpp"

namespace archload::host {
namespace {

constexpr uint64_t kUnpackedSizeAt = 56;
constexpr uint64_t kAlignment = 8;

Entry entry_of(const Bytes& bytes, uint64_t at, const EntryHeader& header) {
  Entry entry{at, header.header_size, header.payload_size};
  if ((header.flags & kLz4Flag) != 0) entry.compression = Compression::kLz4;
  if ((header.flags & kZstdFlag) != 0) entry.compression = Compression::kZstd;
  if (entry.compression == Compression::kNone) {
    entry.unpacked_size = entry.payload_size;
  } else if (entry.header_size >= kFullHeaderSize) {
    entry.compressed_size = header.compressed_size;
    entry.unpacked_size = bytes.read<uint64_t>(at + kUnpackedSizeAt);
  }
  return entry;
}

std::optional<Image> image_of(const EntryHeader& header, const Entry& entry) {
  if ((header.kind != kPtxEntry && header.kind != kSassEntry) || header.arch < 10 ||
      header.arch > 999) {
    return std::nullopt;
  }
  Image image{.kind = header.kind == kPtxEntry ? ImageKind::kPtx : ImageKind::kSass,
              .arch = {{static_cast<int>(header.arch / 10), static_cast<int>(header.arch % 10)}},
              .isa = {header.major, header.minor},
              .zstd = entry.compression == Compression::kZstd,
              .bytes = entry.payload_size,
              .entry = entry,
              .unpacked_size = entry.unpacked_size};
  if ((header.flags & kFamilyArchFlag) != 0) image.arch.suffix = 'f';
  if ((header.flags & kExactArchFlag) != 0) image.arch.suffix = 'a';
  // A cubin's entry gives its ABI. CUDA 12 wrote the eighth only for 10.0 and later.
  if (image.kind == ImageKind::kSass && image.isa == Version{1, 8} && header.arch < 100) {
    image.toolkit = {13, 0};
  }
  return image;
}

// A listed header doesn't give its length. It ends with the last of its zero-terminated texts.
uint64_t listed_header_size(const Bytes& list, uint64_t at, const EntryHeader& header) {
  uint64_t size = kFullHeaderSize;
  const auto include = [&](TextPlace text) {
    if (text.size != 0) size = std::max(size, uint64_t{text.offset} + text.size + 1);
  };
  include({header.name_offset, header.name_size});
  if (header.options_offset != 0) {
    size = std::max(size, header.options_offset + sizeof(TextPlace));
    if (list.holds(at, size)) include(list.read<TextPlace>(at + header.options_offset));
  }
  return (size + kAlignment - 1) / kAlignment * kAlignment;
}

// Empty unless the listed images fill both the header and the unpacked payload exactly.
std::vector<Image> concatenated_images(const Bytes& bytes, const Entry& entry, uint64_t& records) {
  const InnerBytes list(bytes, entry.offset, entry.header_size);
  uint64_t at = kFullHeaderSize + 2 * sizeof(uint32_t);  // past the list's count and size
  if (list.size() < at) return {};
  std::vector<Image> images;
  uint64_t unpacked = 0;
  for (auto left = list.read<uint32_t>(kFullHeaderSize); left != 0; --left) {
    if (!list.holds(at, kFullHeaderSize) || ++records > limits::kImages) return {};
    const auto header = list.read<EntryHeader>(at);
    std::optional<Image> image = image_of(header, entry);
    if (!image || header.header_size != unpacked ||
        header.payload_size > entry.unpacked_size - unpacked) {
      return {};
    }
    image->concatenated = true;
    image->unpacked_offset = unpacked;
    image->unpacked_size = header.payload_size;
    images.push_back(*image);
    unpacked += header.payload_size;
    at += listed_header_size(list, at, header);
  }
  if (at != list.size() || unpacked != entry.unpacked_size) return {};
  for (Image& image : images) image.bytes = entry.payload_size / images.size();
  return images;
}

void read_entries(const Bytes& bytes, Container& container, uint64_t& records) {
  uint64_t at = container.entries_offset();
  const uint64_t end = container.end();
  while (end - at >= sizeof(EntryHeader) && ++records <= limits::kImages) {
    const auto header = bytes.read<EntryHeader>(at);
    if (header.header_size < sizeof header || header.header_size > end - at ||
        header.payload_size > end - at - header.header_size) {
      break;
    }
    const Entry entry = entry_of(bytes, at, header);
    const size_t known = container.images.size();
    if (header.kind == kConcatEntry) {
      const std::vector<Image> images = concatenated_images(bytes, entry, records);
      container.images.insert(container.images.end(), images.begin(), images.end());
    } else if (const std::optional<Image> image = image_of(header, entry)) {
      container.images.push_back(*image);
    }
    if (container.images.size() == known) container.has_unknown_entries = true;
    at += entry.size();
  }
  if (at != end) container.has_unknown_entries = true;
}

}  // namespace

std::optional<Container> read_container(const Bytes& bytes, uint64_t at, uint64_t end,
                                        uint64_t& records) {
  if (end - at < sizeof(ContainerHeader) || ++records > limits::kImages) return std::nullopt;
  const auto header = bytes.read<ContainerHeader>(at);
  if (header.magic != kContainerMagic || header.version != 1 ||
      header.header_size < sizeof header || header.header_size > end - at ||
      header.entries_size > end - at - header.header_size) {
    return std::nullopt;
  }
  Container container{
      .offset = at, .header_size = header.header_size, .entries_size = header.entries_size};
  read_entries(bytes, container, records);
  return container;
}

uint64_t measure_gap(const Bytes& bytes, Container& container, uint64_t end) {
  const uint64_t next = bytes.skip_zeros(container.end(), end);
  container.zeros_after = next - container.end();
  return next;
}

DeviceCode read_containers(const Bytes& bytes, const Extent& section) {
  DeviceCode code{.has_section = true};
  const uint64_t end = section.offset + std::min(section.size, limits::kSectionBytes);
  uint64_t records = 0;
  for (uint64_t at = bytes.skip_zeros(section.offset, end); end - at >= sizeof(ContainerHeader);) {
    std::optional<Container> container = read_container(bytes, at, end, records);
    if (!container) return code;
    at = measure_gap(bytes, *container, end);
    code.containers.push_back(std::move(*container));
  }
  code.complete = section.size <= limits::kSectionBytes;
  return code;
}

}  // namespace archload::host
