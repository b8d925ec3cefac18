// Which of a container's entries a GPU needs, and compressing them.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "images/unpacker.hpp"
#include "rewrite/collage.hpp"
#include "rewrite/layout.hpp"

namespace archload::host::rewrite {

// Entries by their offset, and so in the file's order.
using Entries = std::map<uint64_t, Entry>;

Entries entries_of(const Container& container);

// Those that it has kernels for.
std::set<Version> capabilities_with_sass(const DeviceCode& code);

// All the images that could run on a GPU, or only the one that the driver would pick.
enum class Keep { kAll, kBest };

// With any driver that can run the library.
Entries entries_for(const Layout& layout, const Slot& slot, Version gpu, Keep keep);

// Entries that were compressed with zstd, and written one after another.
class Compressed {
 public:
  // Takes those that get smaller, unless that would raise the least driver. Throws BadFile.
  void add(const Layout& layout, const Slot& slot, const Entries& entries, const Sink& sink);

  // `written` holds what the sinks were given. The other entries come from the library.
  Collage join(const Layout& layout, const Entries& entries, const Bytes& written) const;

 private:
  std::map<uint64_t, Extent> places_;  // by the entry's offset in the library
  uint64_t written_ = 0;
};

// Finds the entries of a new container in the old one.
class EntryMatcher {
 public:
  EntryMatcher(const Bytes& old_file, const Bytes& new_file)
      : old_file_(old_file), new_file_(new_file), old_(old_file), new_(new_file) {}

  // The offsets of the old entries that `is` holds. Nothing if it holds any other, or has them in
  // another order. An entry that was compressed since counts as the same.
  std::optional<std::set<uint64_t>> match(const Container& was, const Container& is);

 private:
  bool is_same(const Image& was, const Image& is);

  const Bytes& old_file_;
  const Bytes& new_file_;
  Unpacker old_;
  Unpacker new_;
};

// The container with only the headers of its images, which say what GPUs they are for.
Collage outline_of(const Container& container);

}  // namespace archload::host::rewrite
