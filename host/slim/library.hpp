// Slimming one library, and checking the result. Nothing here touches a file.
#pragma once

#include <string>
#include <vector>

#include "rewrite/check.hpp"
#include "rewrite/entries.hpp"

namespace archload::host::slim {

using Gpus = std::vector<Version>;

struct Slimmed {
  rewrite::Collage file{};
  bool differs = false;
  uint64_t zeros = 0;  // that stay in the file, where images were
  Strings notes{};     // each lacks only the names of the files that it is about
};

class LibrarySlimmer {
 public:
  // Everything here throws BadFile.
  LibrarySlimmer(const Bytes& library_or_fatbin, Gpus gpus, rewrite::Keep keep);

  // Hands over the images that are worth compressing, compressed.
  void compress(const rewrite::Sink& sink);
  // `compressed` holds what that sink was given.
  Slimmed result(const Bytes& compressed) const;

  // Reads `slimmed` afresh. Each GPU must find in each container the images that it needs, and all
  // else must be as it was. Throws FailedCheck.
  void check(const Bytes& slimmed) const;

 private:
  rewrite::Entries kept_in(const rewrite::Slot& slot) const;

  rewrite::Layout layout_;
  Gpus gpus_;
  rewrite::Keep keep_;
  rewrite::Compressed compressed_;
};

}  // namespace archload::host::slim
