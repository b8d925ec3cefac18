// Writing large files with holes, and giving them what the files that they replace had.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace archload::host::os {

// A new file that only its owner can read. Blocks of zeros become holes. Throws WriteError.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void append(std::string_view data);
  // Without this, the file may be incomplete.
  void finish();

 private:
  void write_at(uint64_t offset, std::string_view data) const;

  std::string path_;
  intptr_t handle_ = -1;
  uint64_t size_ = 0;
};

// Returns once the content would survive a power cut. Throws WriteError.
void flush_to_disk(const std::string& path);

// Gives `to` the permissions of `from`, and its owner if this user may. Throws WriteError.
void copy_permissions(const std::string& from, const std::string& to);
void copy_modification_time(const std::string& from, const std::string& to);

// Throws WriteError for a file that is in use or read-only, where that stops its replacement.
void require_replaceable(const std::string& path);

// A write past `ulimit -f` then fails as on a full disk, and does not end the process.
void survive_file_size_limit();

// Links are not followed.
enum class EntryKind { kNone, kFile, kFolder, kLink, kSpecial };
EntryKind kind_of_entry(const std::string& path);

// As it is written in the link. Throws UnreadableFile.
std::string link_target(const std::string& path);

// A file's length, less its holes.
uint64_t stored_bytes(const std::string& path);

}  // namespace archload::host::os
