// Reading a split library together with the packs that lie beside it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "images/contents.hpp"
#include "packs/split_library.hpp"

namespace archload::host::audit {

struct InstalledPacks {
  packs::Split split{};
  uint32_t absent = 0;
  std::map<int, std::string> refused{};  // "NAME is cut short", by the pack's index

  // What the filler would say on that GPU, following the library's name.
  std::optional<Judgement> lack_for(Version gpu) const;
};

// If `contents` are a split library's, they become those that it has with its sound packs.
std::optional<InstalledPacks> read_with_packs(const std::string& path,
                                              const std::vector<Version>& gpus, Contents& contents);

// The file, or for a split library, the one in which read_with_packs found its images.
std::unique_ptr<Bytes> open_with_packs(const std::string& path);

}  // namespace archload::host::audit
