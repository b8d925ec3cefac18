// A lock between processes that dies with its owner.
#pragma once

#include <string>

namespace archload::host::os {

// Held by a process, so threads need a Turn as well. A forked child does not inherit it.
class FileLock {
 public:
  explicit FileLock(std::string path) : path_(std::move(path)) {}
  // Removes the file, if the lock is held.
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

  // False while another process has it. True on a file system without locks. Throws WriteError.
  bool try_lock();

  // The number of the process that has it, or 0 if that is unknown.
  int holder() const;

 private:
  const std::string path_;
  int descriptor_ = -1;
  bool held_ = false;
};

}  // namespace archload::host::os
