// What only the build cache asks of files.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "os/writing.hpp"

namespace archload::host::os {

void append_to_file(const std::string& path, std::string_view content);
// Does its best, and never throws.
void touch(const std::string& path);

// A regular file that this user may run.
bool is_program(const std::string& path);

bool can_enter(const std::string& folder);

using FileTime = std::chrono::system_clock::time_point;

struct FileStatus {
  uint64_t size;
  FileTime modified;
  FileTime changed;     // unlike `modified`, no program can set this back
  bool owned_by_other;  // neither this user nor root
  bool writable_by_others;
};
std::optional<FileStatus> status_of(const std::string& path);

struct Mount {
  bool noexec;
  uint64_t free_bytes;
};
std::optional<Mount> mount_of(const std::string& path);

}  // namespace archload::host::os
