#include "os/output_file.hpp"

#include <boost/filesystem/operations.hpp>

#include "os/files.hpp"
#include "os/links.hpp"
#include "os/native_path.hpp"
#include "os/windows/win32.hpp"
#include "os/writing.hpp"
// After windows.h, which it needs.
#include <winioctl.h>

namespace archload::host::os {
namespace {

void check_written(bool succeeded, const std::string& path) {
  if (succeeded) return;
  const std::error_code error = last_error();
  throw WriteError(error, "write " + path);
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  OpenFile file(path_, GENERIC_WRITE, CREATE_NEW);
  check_written(static_cast<bool>(file), path_);
  // A file system without holes refuses this, and writes the zeros.
  DWORD unused = 0;
  DeviceIoControl(file.handle(), FSCTL_SET_SPARSE, nullptr, 0, nullptr, 0, &unused, nullptr);
  handle_ = file.release();
}

OutputFile::~OutputFile() {
  if (handle_ != -1) CloseHandle(as_handle(handle_));
}

void OutputFile::write_at(uint64_t offset, std::string_view data) const {
  for (size_t done = 0; done < data.size();) {
    OVERLAPPED place = at_offset(offset + done);
    DWORD written = 0;
    const auto count = static_cast<DWORD>(std::min(data.size() - done, kLargestTransfer));
    check_written(WriteFile(as_handle(handle_), data.data() + done, count, &written, &place),
                  path_);
    done += written;
  }
}

void OutputFile::finish() {
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(size_);
  check_written(SetFileInformationByHandle(as_handle(handle_), FileEndOfFileInfo, &end, sizeof end),
                path_);
  check_written(CloseHandle(as_handle(std::exchange(handle_, -1))), path_);
}

void flush_to_disk(const std::string& path) {
  const OpenFile file(path, GENERIC_WRITE);
  check_written(file && FlushFileBuffers(file.handle()), path);
}

// A file has taken those of the folder that it was made in.
void copy_permissions(const std::string&, const std::string&) {}

void copy_modification_time(const std::string& from, const std::string& to) {
  const OpenFile source(from, FILE_READ_ATTRIBUTES);
  FILETIME modified{};
  check_written(source && GetFileTime(source.handle(), nullptr, nullptr, &modified), to);
  const OpenFile copy(to, FILE_WRITE_ATTRIBUTES);
  check_written(copy && SetFileTime(copy.handle(), nullptr, nullptr, &modified), to);
}

// A loaded DLL could be renamed aside, but its name would then be empty for a moment.
void require_replaceable(const std::string& path) {
  if (is_folder(path)) return;
  const std::wstring wide = widen(path);
  if ((GetFileAttributesW(wide.c_str()) & FILE_ATTRIBUTE_READONLY) != 0) {
    throw WriteError(EACCES, "replace the read-only " + path);
  }
  HANDLE alone =
      CreateFileW(wide.c_str(), GENERIC_WRITE | DELETE, 0, nullptr, OPEN_EXISTING, 0, nullptr);
  if (alone != INVALID_HANDLE_VALUE && CloseHandle(alone) != FALSE) return;
  const bool in_use = GetLastError() == ERROR_SHARING_VIOLATION;
  const std::error_code error = last_error();
  throw WriteError(error,
                   "replace " + path + (in_use ? " while a program has it loaded or open" : ""));
}

void survive_file_size_limit() {}

EntryKind kind_of_entry(const std::string& path) {
  if (is_link(path)) return EntryKind::kLink;
  const DWORD attributes = GetFileAttributesW(widen(path).c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES) return EntryKind::kNone;
  return (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? EntryKind::kFolder : EntryKind::kFile;
}

std::string link_target(const std::string& path) {
  boost::system::error_code error;
  fs::path target = fs::read_symlink(to_path(path), error);
  if (error) throw UnreadableFile("is a link that cannot be read");
  return narrow(target.make_preferred().native());
}

uint64_t stored_bytes(const std::string& path) {
  const std::optional<FileIdentity> file = identify(path);
  if (!file) return 0;
  DWORD high = 0;
  const DWORD low = GetCompressedFileSizeW(widen(path).c_str(), &high);
  return std::min(static_cast<uint64_t>(file->size), from_halves(high, low));
}

}  // namespace archload::host::os
