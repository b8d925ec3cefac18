// Paths, folders and reading. Nothing here blocks on a FIFO or follows a link loop for ever.
//
// On Windows, paths are UTF-8 and may have either slash. Those that come back have backslashes if
// they name a drive or a server, and otherwise slashes, as names in an archive do.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/text.hpp"

namespace archload::host::os {

std::string join_path(std::string_view folder, std::string_view name);
std::string parent_path(std::string_view path);
std::string file_name(std::string_view path);
bool is_absolute(std::string_view path);
// Without `.` parts or a trailing slash. Links and `..` stay as they are.
std::string absolute_path(const std::string& path);
// Without `.` and `..` parts, by the text alone.
std::string normal_path(const std::string& path);
// With links resolved, or unchanged if that fails.
std::string real_path(const std::string& path);

// Of the same length, and equal for two spellings that differ as this system allows: on Windows,
// in their slashes and the case of ASCII letters.
std::string comparable(std::string_view path);
// The rest of a path that lies in `folder`, by the text alone. Empty for the folder itself.
std::optional<std::string> path_below(const std::string& folder, const std::string& path);

// These follow links.
bool is_folder(const std::string& path);
bool is_file(const std::string& path);

// Equal for two paths to one unchanged file or folder.
struct FileIdentity {
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified_seconds = 0;
  int64_t modified_nanoseconds = 0;

  auto operator<=>(const FileIdentity&) const = default;
};
std::optional<FileIdentity> identify(const std::string& path);

// The sorted names in a folder. `problem` gets the reason if it cannot be listed.
Strings list_folder(const std::string& folder, std::string* problem = nullptr);
// The same with what each is, which most file systems tell at no cost.
struct FolderEntry {
  std::string name;
  bool is_folder;  // and not a link to one
  bool is_link;
};
std::vector<FolderEntry> list_entries(const std::string& folder, std::string* problem = nullptr);

// On Windows, letter case and the kind of slash don't count.
bool matches_glob(const std::string& pattern, const std::string& name);
template <class Globs>
bool matches_any(const Globs& globs, const std::string& name) {
  return std::ranges::any_of(globs, [&](const auto& glob) { return matches_glob(glob, name); });
}
// The existing paths that match `pattern` under `base`, which is taken literally.
Strings expand_glob(const std::string& base, std::string_view pattern);

// Where a program is on PATH, in order. Relative entries are dropped.
Strings find_programs(const std::string& name);

// The message follows the file's name: "is a folder, not a regular file".
class UnreadableFile : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Reads without mapping: a mapped file that shrinks would kill the process.
class InputFile {
 public:
  explicit InputFile(const std::string& path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  uint64_t size() const { return size_; }
  void read(uint64_t offset, void* to, size_t count) const;

 private:
  intptr_t handle_ = -1;
  uint64_t size_ = 0;
};

// False if either cannot be read.
bool same_content(const std::string& first, const std::string& second);

// Throws UnreadableFile, also for a file above `limit` bytes.
std::string read_file(const std::string& path, uint64_t limit);

// For a file that is only searched for hints. Empty if it is too large or cannot be read.
inline std::string read_file_or_nothing(const std::string& path, uint64_t limit) {
  try {
    return read_file(path, limit);
  } catch (const UnreadableFile&) {
    return "";
  }
}

}  // namespace archload::host::os
