// A process holds one library of each name, so a file may not get the one that it ships with.
#pragma once

#include "dependencies/chain.hpp"

namespace archload::host {

// A warning for each library that the chain's first bundles, where a different one is loaded.
Strings hidden_copies(const DependencyChain& chain);

}  // namespace archload::host
