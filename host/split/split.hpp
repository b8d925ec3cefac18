// Splitting a wheel into one without device code, and one for each architecture's. All is written
// aside and checked before anything is published.
#pragma once

#include <vector>

#include "slim/slim.hpp"
#include "split/options.hpp"

namespace archload::host::splitting {

struct Download {
  std::string gpu;
  Strings requirements;  // the device wheels' names
  uint64_t bytes;        // with the host wheel
};

struct Outcome {
  uint64_t before = 0;
  std::vector<slim::NewFile> wheels{};  // the host wheel first
  std::vector<Download> downloads{};
  Strings notes{};
};

// Throws HostError.
Outcome run_split(const SplitOptions& options, const slim::Monitor& monitor);

}  // namespace archload::host::splitting
