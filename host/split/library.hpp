// Splitting one library into a file without device code, and packs. Nothing here touches a file.
#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "packs/split_library.hpp"
#include "rewrite/entries.hpp"
#include "rewrite/refill.hpp"

namespace archload::host::splitting {

// Each has a pack, in this order. One more pack follows, for all other GPUs.
using Architectures = std::vector<Version>;
// A set of packs for each GPU.
using PackTable = std::array<uint32_t, kCapabilities>;

class LibrarySplitter {
 public:
  // Everything here throws BadFile.
  explicit LibrarySplitter(const Bytes& library);

  // Why it cannot be split, following its name; or empty.
  std::string obstacle() const;
  std::set<Version> architectures() const;
  uint64_t bytes_that_stay() const;  // of device code

  // An architecture's pack gets the images that its GPU would pick. The last pack gets those that
  // another GPU would pick and cannot find in a pack of its own major, and all that are left.
  const PackTable& assign(const Architectures& architectures);

  // These follow assign(). `note` says all that is not particular to the library's containers.
  packs::Split describe(const SplitNote& note) const;
  rewrite::Collage host(const packs::Split& split, const std::string& file_name) const;
  void compress(const rewrite::Sink& sink);
  // `compressed` holds what that sink was given.
  rewrite::Collage pack(const SplitNote& note, int index, const Bytes& compressed) const;

  // Reads the results afresh. Each GPU must find what it needs in the packs that the filler will
  // take for it, and no image may be lost. Throws FailedCheck.
  void check(const Bytes& host, const std::string& file_name,
             const std::map<int, const Bytes*>& packs) const;

 private:
  rewrite::Entries needed_by(size_t slot, Version gpu) const;

  rewrite::Layout layout_;
  std::vector<size_t> moved_;              // the slots whose images go into packs
  std::map<uint64_t, uint32_t> packs_of_;  // by an entry's offset
  PackTable needed_{};
  rewrite::Compressed compressed_;
};

}  // namespace archload::host::splitting
