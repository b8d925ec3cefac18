// Making, changing and removing files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>

namespace archload::host::os {

// What these throw: "cannot write /a/b: No space left on device".
class WriteError : public std::system_error {
 public:
  WriteError(int error, const std::string& doing)
      : WriteError({error, std::generic_category()}, doing) {}
  WriteError(std::error_code error, const std::string& doing)
      : std::system_error(error, "cannot " + doing) {}
};

// On Windows, a new file takes the permissions of its folder.
enum class Access { kOwner, kByUmask };

// With its parents. Returns whether the folder is new.
bool make_folders(const std::string& path, Access access);
// Fails if the file exists.
void write_new_file(const std::string& path, std::string_view content, Access access);
void make_link(const std::string& target, const std::string& link);
void make_hard_link(const std::string& file, const std::string& new_name);
// How many names a file has; 0 if that cannot be told.
uint64_t count_hard_links(const std::string& file);
// Atomic: a reader sees the old file or the new one.
void replace_file(const std::string& from, const std::string& to);

// These two do their best, and never throw. Links are removed, not followed.
bool remove_all(const std::string& path);
void remove_if_empty(const std::string& folder);

std::string system_temporary_folder();

// A new folder that only its owner can enter, removed with all that it holds.
class TemporaryFolder {
 public:
  // Six random characters complete `prefix`.
  explicit TemporaryFolder(const std::string& prefix);
  ~TemporaryFolder() { remove_all(path_); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

bool can_write(const std::string& path);

}  // namespace archload::host::os
