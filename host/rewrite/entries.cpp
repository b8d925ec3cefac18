#include "rewrite/entries.hpp"

#include <zstd.h>

#include "binary/limits.hpp"
#include "cuda/coverage.hpp"
#include "cuda/least_driver.hpp"
#include "rewrite/refill.hpp"

namespace archload::host::rewrite {
namespace {

// The fields of an entry's header that are written here.
struct StoredEntry {
  uint16_t kind = 0;
  uint16_t version = 0;
  uint32_t header_size = 0;
  uint64_t payload_size = 0;
  uint32_t compressed_size = 0;
  uint32_t options_offset = 0;
  uint16_t minor = 0;
  uint16_t major = 0;
  uint32_t arch = 0;
  uint64_t name = 0;
  uint64_t flags = 0;
  uint64_t unused = 0;
  uint64_t unpacked_size = 0;
};
static_assert(sizeof(StoredEntry) == 64);

constexpr uint64_t kLz4 = 0x2000;
constexpr uint64_t kZstd = 0x8000;
constexpr uint64_t kExact = 0x100000;
constexpr uint64_t kFamily = 0x200000;

// Level 17 saves a further tenth, and takes over ten times as long.
constexpr int kLevel = 9;
// An image is in memory whole, and then again for its check.
constexpr uint64_t kLargestToCompress = 48'000'000;

std::string compressed_header(const Bytes& file, const Entry& old, uint64_t compressed_size) {
  auto header = file.read<StoredEntry>(old.offset);
  header.flags = (header.flags & ~kLz4) | kZstd;
  header.payload_size = rounded_up(compressed_size, 8);
  header.compressed_size = static_cast<uint32_t>(compressed_size);
  header.unpacked_size = old.unpacked_size;
  return bytes_of(&header) +
         file.read_text(old.offset + sizeof header, old.header_size - sizeof header);
}

bool can_be_compressed(const Image& image) {
  const Entry& entry = image.entry;
  return entry.compression != Compression::kZstd && entry.header_size >= sizeof(StoredEntry) &&
         image.unpacked_size == entry.unpacked_size && entry.unpacked_size != 0 &&
         entry.unpacked_size <= kLargestToCompress;
}

// Only GPUs that are no older than an image run it.
Version driver_for(const Image& image, const Layout& layout) {
  return std::max(
      {least_driver(image), layout.least_driver, least_driver_for_gpu(image.arch.capability)});
}

// A loader cannot look into a compressed cubin, and goes by the header.
bool header_tells_the_suffix(const Bytes& file, const Image& image) {
  const uint64_t flags = file.read<StoredEntry>(image.entry.offset).flags;
  return image.arch.suffix != 'a' || (flags & kExact) != 0;
}

bool surely_runs(const Image& image, Version gpu) {
  return is_served(coverage_of(Container{.images = {image}}, gpu));
}

// The driver takes SASS before PTX, and the newer and more exact of two. Where one is newer and the
// other more exact, its rule is not known.
bool is_preferred(const Image& one, const Image& other) {
  if (one.kind != other.kind) return one.kind == ImageKind::kSass;
  const auto exactness = [](const Arch& arch) {
    return arch.suffix == 'a' ? 2 : (arch.suffix == 'f' ? 1 : 0);
  };
  return one.arch != other.arch && one.arch.capability >= other.arch.capability &&
         exactness(one.arch) >= exactness(other.arch);
}

}  // namespace

Entries entries_of(const Container& container) {
  Entries entries;
  for (const Image& image : container.images) entries[image.entry.offset] = image.entry;
  return entries;
}

std::set<Version> capabilities_with_sass(const DeviceCode& code) {
  std::set<Version> capabilities;
  for (const Container& container : code.containers) {
    if (container.link_stub) continue;
    for (const Image& image : container.images) {
      if (image.kind == ImageKind::kSass) capabilities.insert(image.arch.capability);
    }
  }
  return capabilities;
}

Entries entries_for(const Layout& layout, const Slot& slot, Version gpu, Keep keep) {
  constexpr size_t kMostToCompare = 64;
  std::vector<const Image*> fitting;
  for (const Image& image : slot.container.images) {
    if (may_run(image, gpu)) fitting.push_back(&image);
  }
  // Without linked SASS the driver links the units, and may need the PTX of them all.
  const bool picks =
      keep == Keep::kBest && !slot.is_shared && fitting.size() > 1 &&
      fitting.size() <= kMostToCompare &&
      (slot.part == Part::kContainers || coverage_of(layout.facts.code, gpu) == Coverage::kSass);
  Entries entries;
  for (const Image* image : fitting) {
    const auto takes_its_place = [&](const Image* other) {
      return is_preferred(*other, *image) &&
             least_driver(*other) <=
                 std::max({least_driver(*image), layout.least_driver, least_driver_for_gpu(gpu)}) &&
             surely_runs(*other, gpu);
    };
    if (!picks || std::none_of(fitting.begin(), fitting.end(), takes_its_place)) {
      entries[image->entry.offset] = image->entry;
    }
  }
  return entries;
}

void Compressed::add(const Layout& layout, const Slot& slot, const Entries& entries,
                     const Sink& sink) {
  if (slot.is_shared) return;
  Unpacker unpacker(layout.bytes);
  for (const Image& image : slot.container.images) {
    const Entry& entry = image.entry;
    Image changed = image;
    changed.zstd = true;
    if (!entries.contains(entry.offset) || !can_be_compressed(image) ||
        !header_tells_the_suffix(layout.bytes, image) ||
        driver_for(changed, layout) != driver_for(image, layout)) {
      continue;
    }
    const std::string_view content = unpacker.content_of(image);
    const std::unique_ptr<char[]> packed(new char[entry.payload_size]);
    const size_t size =
        ZSTD_compress(packed.get(), entry.payload_size, content.data(), content.size(), kLevel);
    const uint64_t padded = rounded_up(size, 8);
    if (ZSTD_isError(size) != 0 || padded >= entry.payload_size ||
        content.size() / limits::kImageExpansion > padded) {
      continue;
    }
    sink(compressed_header(layout.bytes, entry, size));
    sink({packed.get(), size});
    sink(std::string(padded - size, '\0'));
    places_[entry.offset] = {written_, entry.header_size + padded};
    written_ += entry.header_size + padded;
  }
}

Collage Compressed::join(const Layout& layout, const Entries& entries, const Bytes& written) const {
  Collage joined;
  for (const auto& [offset, entry] : entries) {
    const auto place = places_.find(offset);
    joined.append(place == places_.end()
                      ? Collage::of(layout.bytes, offset, entry.size())
                      : Collage::of(written, place->second.offset, place->second.size));
  }
  return container_of(joined);
}

bool EntryMatcher::is_same(const Image& was, const Image& is) {
  const Entry& a = was.entry;
  const Entry& b = is.entry;
  if (was.kind != is.kind || a.header_size != b.header_size || a.unpacked_size != b.unpacked_size) {
    return false;
  }
  if (a.compression == b.compression) {
    return a.size() == b.size() && same_bytes(old_file_, a.offset, new_file_, b.offset, a.size());
  }
  return can_be_compressed(was) &&
         compressed_header(old_file_, a, b.compressed_size) ==
             new_file_.read_text(b.offset, b.header_size) &&
         old_.content_of(was) == new_.content_of(is);
}

std::optional<std::set<uint64_t>> EntryMatcher::match(const Container& was, const Container& is) {
  if (is.has_unknown_entries) return std::nullopt;
  std::set<uint64_t> matched;
  auto old = was.images.begin();
  std::optional<uint64_t> previous;
  for (const Image& image : is.images) {
    if (previous == image.entry.offset) continue;
    previous = image.entry.offset;
    old = std::find_if(old, was.images.end(), [&](const Image& candidate) {
      return !matched.contains(candidate.entry.offset) && is_same(candidate, image);
    });
    if (old == was.images.end()) return std::nullopt;
    matched.insert(old->entry.offset);
  }
  return matched;
}

Collage outline_of(const Container& container) {
  std::string headers;
  for (const Image& image : container.images) {
    const auto [capability, suffix] = image.arch;
    const StoredEntry header{
        .kind = static_cast<uint16_t>(image.kind == ImageKind::kPtx ? 1 : 2),
        .header_size = sizeof header,
        .minor = static_cast<uint16_t>(image.isa.minor),
        .major = static_cast<uint16_t>(image.isa.major),
        .arch = static_cast<uint32_t>(capability.major * 10 + capability.minor),
        .flags = (image.zstd ? kZstd : 0) | (suffix == 'a' ? kExact : 0) |
                 (suffix == 'f' ? kFamily : 0)};
    headers += bytes_of(&header);
  }
  return container_of(Collage(headers));
}

}  // namespace archload::host::rewrite
