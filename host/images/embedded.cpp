#include "images/embedded.hpp"

#include <array>

#include "binary/containers.hpp"
#include "binary/cubin.hpp"
#include "binary/limits.hpp"

namespace archload::host {
namespace {

struct Mark {
  std::string_view text;
  size_t rarest;  // the byte to look for first

  size_t find_in(std::string_view data, size_t from) const {
    for (size_t at = from + rarest; (at = data.find(text[rarest], at)) != std::string_view::npos;
         ++at) {
      if (data.substr(at - rarest).starts_with(text)) return at - rarest;
    }
    return std::string_view::npos;
  }
};

enum MarkIndex { kContainerMark, kElfMark, kPtxMark };
constexpr std::array<Mark, 3> kMarks{
    {{"\x50\xed\x55\xba\x01", 3}, {"\177ELF\2\1\1", 0}, {".target sm_", 4}}};
constexpr uint64_t kLongestMark = 11;

Container container_of(Image image, uint64_t at, uint64_t size) {
  image.entry = {.offset = at, .payload_size = size, .unpacked_size = size};
  image.bytes = image.unpacked_size = size;
  return {.images = {image}, .offset = at, .entries_size = size};
}

class Finder {
 public:
  explicit Finder(const Bytes& bytes) : bytes_(bytes) {}

  void search(uint64_t start, uint64_t end) {
    // Containers often follow each other, so the steps start small again after each.
    constexpr uint64_t kLeastStep = 512;
    constexpr uint64_t kLargestStep = 256 << 10;
    taken_to_ = start;
    uint64_t step = kLeastStep;
    for (uint64_t at = start; at < end && !is_past_limits();) {
      const uint64_t size = std::min(step + kLongestMark, end - at);
      if (buffer_.size() < size) buffer_.resize(size);
      bytes_.read_into(at, buffer_.data(), size);
      search_chunk({buffer_.data(), size}, at, step, end);
      const bool jumped = taken_to_ > at + step;
      at = std::max(taken_to_, at + step);
      step = jumped ? kLeastStep : std::min(step * 4, kLargestStep);
    }
  }

  std::vector<Container> finish() {
    if (is_past_limits()) found_.push_back({.has_unknown_entries = true});
    return std::move(found_);
  }

 private:
  bool is_past_limits() const {
    return records_ > limits::kImages || false_starts_ > limits::kFalseStarts;
  }

  // Takes what starts within the first `step` bytes of a chunk that lies at `base`.
  void search_chunk(std::string_view chunk, uint64_t base, uint64_t step, uint64_t end) {
    std::array<size_t, kMarks.size()> next{};
    for (size_t mark = 0; mark < next.size(); ++mark) next[mark] = kMarks[mark].find_in(chunk, 0);
    while (!is_past_limits()) {
      const auto mark = static_cast<size_t>(std::ranges::min_element(next) - next.begin());
      if (next[mark] >= step) return;
      const uint64_t at = base + next[mark];
      try {
        take(mark, at, end);
      } catch (const BadFile&) {
        ++false_starts_;
      }
      const uint64_t from = std::max(taken_to_, at + 1) - base;
      for (size_t each = 0; each < next.size(); ++each) {
        if (next[each] < from) next[each] = kMarks[each].find_in(chunk, from);
      }
    }
  }

  void take(size_t mark, uint64_t at, uint64_t end) {
    std::optional<Container> container;
    if (mark == kContainerMark) container = read_container(bytes_, at, end, records_);
    if (mark == kPtxMark) container = ptx_around(at, end);
    if (mark == kElfMark && is_cubin(InnerBytes(bytes_, at, end - at))) {
      container = cubin_as_container(bytes_, at, end - at);
    }
    if (!container) return;
    ++records_;
    taken_to_ = container->end();
    if (mark == kContainerMark) taken_to_ = measure_gap(bytes_, *container, end);
    found_.push_back(std::move(*container));
  }

  // Compilers hold pieces of PTX too, so it must have a version and a kernel, and end with a body.
  std::optional<Container> ptx_around(uint64_t target, uint64_t end) {
    constexpr uint64_t kLookBack = 256;
    constexpr uint64_t kStep = 4096;
    const uint64_t before = std::min(kLookBack, target - taken_to_);
    const size_t version = bytes_.read_text(target - before, before).rfind(".version ");
    if (version == std::string::npos) return std::nullopt;
    const uint64_t start = target - before + version;
    std::string text;
    for (bool ended = false; !ended && start + text.size() < end;) {
      if (text.size() > limits::kUnpackedImageBytes) break;
      const uint64_t at = start + text.size();
      const std::string piece = bytes_.read_text(at, std::min(kStep, end - at));
      ended = piece.find('\0') != std::string::npos;
      text.append(piece, 0, piece.find('\0'));
    }
    taken_to_ = std::max(taken_to_, start + text.size());
    if (text.find(".entry ") == std::string::npos || text.find('}') == std::string::npos) {
      return std::nullopt;
    }
    return ptx_as_container(bytes_, start, text.size());
  }

  const Bytes& bytes_;
  std::string buffer_;
  std::vector<Container> found_;
  uint64_t taken_to_ = 0;
  uint64_t records_ = 0;
  uint64_t false_starts_ = 0;
};

}  // namespace

std::vector<Container> find_embedded(const Bytes& bytes, const std::vector<Extent>& data) {
  std::vector<Extent> sorted = data;
  std::ranges::sort(sorted, {}, &Extent::offset);
  Finder finder(bytes);
  uint64_t reached = 0;  // so that sections which overlap are searched once
  for (const Extent& extent : sorted) {
    const uint64_t end = extent.offset + extent.size;
    if (end > reached) finder.search(std::max(reached, extent.offset), end);
    reached = std::max(reached, end);
  }
  return finder.finish();
}

Container cubin_as_container(const Bytes& bytes, uint64_t at, uint64_t most) {
  const CubinFacts cubin = read_cubin_facts(InnerBytes(bytes, at, most));
  return container_of({.arch = cubin.arch, .toolkit = cubin.toolkit}, at, cubin.size);
}

Container ptx_as_container(const Bytes& bytes, uint64_t at, uint64_t size) {
  const std::string head = bytes.read_text(at, std::min(size, limits::kPtxHeadBytes));
  std::optional<Version> isa;
  for (std::string_view rest = head; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    const Strings words = split_list(line.substr(0, line.find("//")), " \t,");
    for (size_t index = 0; index + 1 < words.size(); ++index) {
      if (words[index] == ".version") isa = Version::parse(words[index + 1]);
      if (words[index] != ".target") continue;
      const std::optional<Arch> arch = Arch::parse(words[index + 1]);
      // Arch::parse takes nothing before 3.0, whose PTX every GPU since can compile.
      const bool ancient =
          words[index + 1].starts_with("sm_1") || words[index + 1].starts_with("sm_2");
      if (!isa || (!arch && !ancient)) throw_damaged("its .version or .target makes no sense");
      return container_of(
          {.kind = ImageKind::kPtx, .arch = arch.value_or(Arch{{2, 0}}), .isa = *isa}, at, size);
    }
  }
  throw_damaged("it has no .target");
}

void add_as_units(DeviceCode& code, const std::vector<Container>& embedded) {
  const size_t registered = code.containers.size();
  Container alternatives;
  for (const Container& container : embedded) {
    const std::vector<Image>& images = container.images;
    if (std::ranges::any_of(images, [&](const Image& image) {
          return image.arch.capability != images[0].arch.capability;
        })) {
      code.containers.push_back(container);
      continue;
    }
    alternatives.images.insert(alternatives.images.end(), images.begin(), images.end());
    alternatives.has_unknown_entries |= container.has_unknown_entries;
  }
  if (alternatives.counts()) code.containers.push_back(std::move(alternatives));
  if (registered == 0 && !code.has_section && !code.containers.empty()) code.complete = true;
}

}  // namespace archload::host
