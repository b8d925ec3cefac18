// Giving a library's containers new content.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rewrite/collage.hpp"
#include "rewrite/layout.hpp"
#include "rewrite/reshape.hpp"

namespace archload::host::rewrite {

// By these zeros, Container::emptied() tells it from one that never had images.
constexpr uint64_t kZerosAfterEmptied = 48;

// One for each slot: a whole container, which is no larger than the old one.
using Contents = std::vector<Collage>;

Collage container_of(const Collage& entries);
Collage old_content(const Layout& layout, const Slot& slot);

void redirect(const Pointer& pointer, uint64_t target, Collage& file);

// No address changes: zeros follow each container.
Collage refill_in_place(const Layout& layout, const Contents& contents);

// Of a fatbin that was refilled in place.
Collage without_last_zeros(const Layout& layout, const Contents& contents, const Collage& file);

// The containers that can move close up, and the room behind them leaves the file. The layout
// must have its `elf`. Throws CannotReshape.
Collage refill_and_shorten(const Layout& layout, const Contents& contents,
                           const std::optional<Addition>& addition = {});

}  // namespace archload::host::rewrite
