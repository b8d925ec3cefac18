#include "fuzz/rewrite_properties.hpp"

#include <list>

#include "cuda/coverage.hpp"
#include "cuda/least_driver.hpp"
#include "fuzz/forged.hpp"
#include "fuzz/properties.hpp"
#include "slim/library.hpp"
#include "split/library.hpp"

namespace archload::test {
namespace {

using namespace archload::host;

std::string text_of(const Bytes& bytes) { return bytes.read_text(0, bytes.size()); }

bool can_be_rewritten(const Bytes& bytes) {
  const LibraryFacts facts = read_any_library(bytes);
  return facts.code.complete && rewrite::reason_to_leave_whole(facts).empty();
}

bool passes_check(const slim::LibrarySlimmer& slimmer, std::string_view slimmed) {
  try {
    slimmer.check(MemoryBytes(slimmed));
    return true;
  } catch (const rewrite::FailedCheck&) {
    return false;
  } catch (const BadFile&) {
    return false;
  }
}

// Where the headers are damaged, a section may lie over them, and only the check can tell.
bool check_slimming(std::string_view file, const slim::Gpus& gpus, bool headers_are_sound) {
  const MemoryBytes original(file);
  const MemoryBytes nothing("");  // is compressed, since a bit of padding could then go unnoticed
  if (!can_be_rewritten(original)) return false;
  const rewrite::Keep choice = file.size() % 2 == 0 ? rewrite::Keep::kBest : rewrite::Keep::kAll;
  const slim::LibrarySlimmer slimmer(original, gpus, choice);
  const slim::Slimmed result = slimmer.result(nothing);
  if (!result.differs) return false;
  std::string slimmed = text_of(result.file);
  require(slimmed.size() <= file.size(), "a slimmed file does not grow");
  if (!passes_check(slimmer, slimmed)) {
    require(!headers_are_sound, "a sound file slims to one that passes the check");
    return false;
  }
  const MemoryBytes after(slimmed);
  require(!headers_are_sound || !slim::LibrarySlimmer(after, gpus, choice).result(nothing).differs,
          "slimming again finds nothing more");
  const rewrite::Layout before(original);
  for (const Version gpu : gpus) {
    const Version driver =
        std::max({Version{12, 2}, before.least_driver, least_driver_for_gpu(gpu)});
    require(coverage_of(before.facts.code, gpu, driver) ==
                coverage_of(rewrite::Layout(after).facts.code, gpu, driver),
            "an older driver is served as before");
  }
  if (slimmed.size() != file.size())
    return true;  // then what lies between sections is not compared
  const size_t hash = std::hash<std::string_view>()(file);
  slimmed[hash / 8 % slimmed.size()] ^= static_cast<char>(1 << hash % 8);
  require(!passes_check(slimmer, slimmed), "the check notices any one bit");
  return true;
}

// It may be refused in any way, but must stay within its memory and end.
void try_splitting(std::string_view file) {
  const MemoryBytes original(file);
  if (!can_be_rewritten(original)) return;
  splitting::LibrarySplitter splitter(original);
  if (!splitter.obstacle().empty()) return;
  SplitNote note{};
  std::ranges::copy(splitter.assign({{8, 0}, {9, 0}}), note.install);
  const packs::Split split = splitter.describe(note);
  std::string compressed;
  splitter.compress([&](std::string_view chunk) { compressed += chunk; });
  const MemoryBytes images(compressed);
  std::list<rewrite::Collage> packs;
  std::map<int, const Bytes*> by_index;
  for (int index = 0; index < 3; ++index) {
    by_index[index] = &packs.emplace_back(splitter.pack(split.note, index, images));
  }
  splitter.check(splitter.host(split, "a.so"), "a.so", by_index);
}

SplitNote sample_note() {
  SplitNote note{};
  note.container_count = 2;
  return note;
}

std::string with_right_sums(std::string pack) {
  if (pack.size() < sizeof(PackHeader)) return pack;
  pack.resize(rewrite::rounded_up(pack.size(), kChecksumBlock));
  auto header = MemoryBytes(pack).read<PackHeader>(0);
  Checksum checksum{};
  add_to_checksum(&checksum, pack.data() + sizeof header, pack.size() - sizeof header);
  header.size = pack.size();
  header.checksum = checksum_value(&checksum);
  return pack.replace(0, sizeof header, bytes_of(header));
}

// Whether the command takes it. It must not take what the filler would refuse.
bool is_taken(const std::string& pack) {
  const SplitNote note = sample_note();
  const bool filler_takes_it = pack_problem(pack.data(), pack.size(), &note, 0) == nullptr;
  for (uint32_t index = 0; filler_takes_it && index < note.container_count; ++index) {
    const char* entry = container_in(pack.data(), index) + kContainerHeaderSize;
    const char* const end = entry + entries_size(container_in(pack.data(), index));
    require(entry <= end && end <= pack.data() + pack.size(), "a container lies in its pack");
    while (entry < end) entry += entry_size(entry);
    require(entry == end, "its entries fill a container");
  }
  try {
    packs::read_pack(MemoryBytes(pack), note, 0);
  } catch (const BadFile&) {
    return false;
  }
  require(filler_takes_it, "the filler takes a pack that the command calls sound");
  return true;
}

}  // namespace

bool check_slim(std::string_view input) {
  constexpr Version kChoices[] = {{7, 5},  {8, 6},  {8, 7},  {9, 0},
                                  {10, 0}, {10, 3}, {11, 0}, {12, 1}};
  if (input.empty()) return false;
  slim::Gpus gpus;
  for (size_t bit = 0; bit < std::size(kChoices); ++bit) {
    if ((input[0] >> bit & 1) != 0) gpus.push_back(kChoices[bit]);
  }
  const std::string rest(input.substr(1));
  bool as_library = false;
  try {
    as_library = check_slimming(rest, gpus, false);
    try_splitting(rest);
  } catch (const BadFile&) {
    as_library = false;
  } catch (const rewrite::FailedCheck&) {
    as_library = false;
  }
  return check_slimming(Dll{rest, rest, rest}.bytes(), gpus, true) || as_library;
}

bool check_pack(std::string_view input) {
  is_taken(std::string(input));
  std::string pack = with_right_sums(std::string(input));
  if (!is_taken(pack)) return false;
  const size_t hash = std::hash<std::string_view>()(input);
  pack[hash / 8 % pack.size()] ^= static_cast<char>(1 << hash % 8);
  require(!is_taken(pack), "any one bit is noticed");
  return true;
}

std::string sample_pack() {
  const std::string first = container({entry("sass 90", cubin({"a"})), entry("ptx 90", "text")});
  PackHeader header{};
  std::memcpy(header.magic, ARCHLOAD_PACK_MAGIC, sizeof header.magic);
  header.version = kSplitVersion;
  header.container_count = 2;
  const uint64_t start = sizeof header + 2 * sizeof(uint64_t);
  return with_right_sums(bytes_of(header) + bytes_of(start) + bytes_of(start + first.size()) +
                         first + container({}));
}

}  // namespace archload::test
