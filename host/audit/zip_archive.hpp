// Reading a zip archive through libzip. Everything here throws HostError.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct zip;

namespace archload::host::audit {

struct ZipEntry {
  uint64_t index;
  std::string name;
  uint64_t size;  // unpacked, as the archive declares it
  uint64_t compressed_size;
  bool is_link;
};

class ZipArchive {
 public:
  // `doing` completes "cannot be" in errors.
  ZipArchive(std::string path, const char* doing);

  uint64_t size() const { return size_; }
  const std::vector<ZipEntry>& entries() const { return entries_; }

  // Never gives more than the entry's declared size.
  void read(const ZipEntry& entry, const std::function<void(std::string_view)>& take) const;
  // Its first bytes, with no check of the rest.
  std::string start_of(const ZipEntry& entry, size_t count) const;

  [[noreturn]] void refuse(const std::string& why) const;

  // Only entries() and size() may follow.
  void close() { archive_.reset(); }

 private:
  std::string path_;
  const char* doing_;
  uint64_t size_ = 0;
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::vector<ZipEntry> entries_;
  mutable uint64_t unpacked_ = 0;  // so far, without blocks of zeros
};

}  // namespace archload::host::audit
