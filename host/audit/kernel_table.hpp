// Which of a library's kernels each GPU has.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/target.hpp"
#include "base/text.hpp"
#include "binary/images.hpp"

namespace archload::host::audit {

// Best first. A kernel that is empty in every image is meant to be, and counts as present.
enum class KernelState : uint8_t { kPresent, kUnknown, kEmpty, kMissing };

constexpr const char* kernel_state_name(KernelState state) {
  constexpr const char* kNames[] = {"present", "unknown", "empty", "missing"};
  return kNames[static_cast<int>(state)];
}

struct KernelTable {
  // By mangled name, with a state for each target. Only the image that the driver picks counts.
  std::map<std::string, std::vector<KernelState>> kernels{};
  std::set<std::string> without_body{};  // those that are empty in every image
  size_t unread_images = 0;
};

struct Library;

// Gives one to each library that has device code. `carry_on` is called often, from several threads,
// and may throw. Throws UnreadableFile.
void list_kernels(std::vector<Library>& libraries, const std::vector<Target>& targets,
                  const std::function<void()>& carry_on);

// The mangled names of the kernels that are in this state on the target of that index.
Strings kernels_in_state(const KernelTable& table, size_t target, KernelState state);

}  // namespace archload::host::audit
