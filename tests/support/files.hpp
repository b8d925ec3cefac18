// Temporary folders and small files.
#pragma once

#include <string>

#include "support/system.hpp"

namespace archload::test {

// Removed with all that it holds. No two share a path, as a process never unloads a plugin. On
// Windows its name has a space and letters of several scripts.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& relative) const {
    return path_ + native("/" + relative);
  }

 private:
  std::string path_;
};

// These make the folders above the file, and return its native path.
std::string write_file(const std::string& path, const std::string& content);
std::string copy_file(const std::string& from, const std::string& to);
std::string make_link(const std::string& target, const std::string& path);

// Takes both names as they are.
void move_file(const std::string& from, const std::string& to);

bool is_empty_folder(const std::string& path);
std::string make_folder(const std::string& path);
std::string read_file(const std::string& path);
bool exists(const std::string& path);
void remove_all(const std::string& path);

}  // namespace archload::test
