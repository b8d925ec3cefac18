// What is wrong in a chain of dependencies.
#pragma once

#include <optional>

#include "base/verdict.hpp"
#include "select/dependencies.hpp"

namespace archload::host {

// The first thing that would stop the system loader: a missing or damaged library, or one that is
// too old.
std::optional<Judgement> diagnose(const DependencyChain& chain);

// A truncated dependency, which the loader would not refuse but crash on.
std::optional<Judgement> find_truncated(const DependencyChain& chain);

}  // namespace archload::host
