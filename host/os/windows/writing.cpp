#include "os/writing.hpp"

#include <fmt/core.h>

#include <random>

#include "os/files.hpp"
#include "os/output_file.hpp"
#include "os/windows/win32.hpp"

namespace archload::host::os {
namespace {

// Returns false if something has that name.
bool make_folder(const std::string& path, const std::string& doing) {
  const std::wstring wide = widen(path);
  if (CreateDirectoryW(wide.c_str(), nullptr) != FALSE) return true;
  const std::error_code error = last_error();
  if (error != std::errc::file_exists) throw WriteError(error, doing);
  return false;
}

}  // namespace

bool make_folders(const std::string& path, Access access) {
  if (is_folder(path)) return false;
  const std::string parent = parent_path(path);
  if (parent != path && !identify(parent)) make_folders(parent, access);
  if (make_folder(path, "create " + path)) return true;
  if (!is_folder(path)) throw WriteError(ENOTDIR, "create " + path);
  return false;
}

void write_new_file(const std::string& path, std::string_view content, Access) {
  OutputFile file(path);
  file.append(content);
  file.finish();
}

void replace_file(const std::string& from, const std::string& to) {
  const std::wstring old_name = widen(from);
  const std::wstring new_name = widen(to);
  if (is_folder(from)) remove_if_empty(to);  // which a move does not replace
  if (MoveFileExW(old_name.c_str(), new_name.c_str(), MOVEFILE_REPLACE_EXISTING) != FALSE) return;
  const std::error_code error = last_error();
  throw WriteError(error, "write " + to);
}

std::string system_temporary_folder() {
  return absolute_path(text_from([](wchar_t* to, DWORD room) { return GetTempPathW(room, to); }));
}

TemporaryFolder::TemporaryFolder(const std::string& prefix) {
  std::random_device random;
  do {
    path_ = fmt::format("{}{:06x}", prefix, random() & 0xffffff);
  } while (!make_folder(path_, "write in " + parent_path(prefix)));
}

bool can_write(const std::string& path) {
  return static_cast<bool>(OpenFile(path, FILE_WRITE_DATA));
}

}  // namespace archload::host::os
