#include "slim/library.hpp"

#include <fmt/core.h>

#include "cuda/coverage.hpp"
#include "rewrite/refill.hpp"

namespace archload::host::slim {

using namespace rewrite;

LibrarySlimmer::LibrarySlimmer(const Bytes& library_or_fatbin, Gpus gpus, Keep keep)
    : layout_(library_or_fatbin), gpus_(std::move(gpus)), keep_(keep) {}

Entries LibrarySlimmer::kept_in(const Slot& slot) const {
  Entries kept;
  for (const Version gpu : gpus_) kept.merge(entries_for(layout_, slot, gpu, keep_));
  return kept;
}

void LibrarySlimmer::compress(const Sink& sink) {
  for (const Slot& slot : layout_.slots) {
    if (!slot.is_frozen) compressed_.add(layout_, slot, kept_in(slot), sink);
  }
}

Slimmed LibrarySlimmer::result(const Bytes& compressed) const {
  constexpr uint64_t kZerosWorthTelling = 256'000;
  Slimmed slimmed;
  Contents contents;
  size_t frozen = 0;
  uint64_t movable_zeros = 0;
  for (const Slot& slot : layout_.slots) {
    frozen += slot.is_frozen ? 1 : 0;
    contents.push_back(slot.is_frozen ? old_content(layout_, slot)
                                      : compressed_.join(layout_, kept_in(slot), compressed));
    const uint64_t freed = slot.size() - contents.back().size();
    slimmed.differs = slimmed.differs || freed != 0;
    slimmed.zeros += freed + slot.container.zeros_after;
    if (layout_.can_move(slot)) movable_zeros += freed + slot.container.zeros_after;
  }
  if (frozen != 0) {
    slimmed.notes.push_back(
        fmt::format("Left as it is, where a file has unfamiliar entries in {} of {}", frozen,
                    count_text(contents.size(), "container")));
  }

  slimmed.file = refill_in_place(layout_, contents);
  if (layout_.is_fatbin) {
    slimmed.file = without_last_zeros(layout_, contents, slimmed.file);
    slimmed.zeros = 0;
    return slimmed;
  }
  std::string obstacle = layout_.obstacle;
  try {
    Collage shorter = movable_zeros != 0 ? refill_and_shorten(layout_, contents) : slimmed.file;
    if (shorter.size() < slimmed.file.size()) {
      slimmed.zeros -= std::min(slimmed.zeros, slimmed.file.size() - shorter.size());
      slimmed.file = std::move(shorter);
      slimmed.differs = true;
    }
  } catch (const CannotReshape& error) {
    obstacle = error.what();
  }
  if (obstacle.empty() && slimmed.zeros >= kZerosWorthTelling) {
    obstacle = "has containers that cannot be moved";
  }
  if (slimmed.differs && !obstacle.empty()) {
    slimmed.notes.push_back("Zeros stay in place of images, where a file " + obstacle);
  }
  return slimmed;
}

void LibrarySlimmer::check(const Bytes& slimmed) const {
  const Layout after(slimmed);
  check_outside_entries(layout_, after);
  EntryMatcher matcher(layout_.bytes, slimmed);
  for (size_t index = 0; index < after.slots.size(); ++index) {
    const Slot& was = layout_.slots[index];
    if (was.is_frozen) {
      require(is_same_container(layout_, after, index), "an unfamiliar entry was touched");
      continue;
    }
    const auto held = matcher.match(was.container, after.slots[index].container);
    require(held.has_value(), "an image differs");
    for (const auto& [offset, entry] : kept_in(was)) {
      require(held->contains(offset), "a GPU's image is missing");
    }
  }
  for (const Version gpu : gpus_) {
    require(coverage_of(layout_.facts.code, gpu) == coverage_of(after.facts.code, gpu),
            "it serves a GPU differently");
  }
}

}  // namespace archload::host::slim
