#include "os/linux/writing.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <boost/filesystem/operations.hpp>
#include <cerrno>
#include <cstdlib>

#include "os/files.hpp"
#include "os/native_path.hpp"

namespace archload::host::os {
namespace {

[[noreturn]] void fail_to(const char* verb, const std::string& path) {
  const int error = errno;
  throw WriteError(error, verb + (" " + path));
}

void write_and_close(int descriptor, const std::string& path, std::string_view content) {
  int error = 0;
  while (!content.empty() && error == 0) {
    const ssize_t written = write(descriptor, content.data(), content.size());
    if (written >= 0) content.remove_prefix(static_cast<size_t>(written));
    if (written < 0 && errno != EINTR) error = errno;
  }
  // Network file systems report a full disk only here.
  if (close(descriptor) != 0 && error == 0) error = errno;
  if (error != 0) throw WriteError(error, "write " + path);
}

FileTime to_time(const timespec& time) {
  return FileTime(std::chrono::duration_cast<FileTime::duration>(
      std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec)));
}

}  // namespace

// Not Boost's, which takes no mode: setting one afterwards would leave others a moment to write.
bool make_folders(const std::string& path, Access access) {
  if (is_folder(path)) return false;
  const std::string parent = parent_path(path);
  if (parent != path && !identify(parent)) make_folders(parent, access);
  if (mkdir(path.c_str(), access == Access::kOwner ? 0700 : 0777) == 0) return true;
  if (errno != EEXIST) fail_to("create", path);
  if (!is_folder(path)) throw WriteError(ENOTDIR, "create " + path);
  return false;
}

void write_new_file(const std::string& path, std::string_view content, Access access) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              access == Access::kOwner ? 0644 : 0666);
  if (descriptor < 0) fail_to("create", path);
  write_and_close(descriptor, path, content);
}

void append_to_file(const std::string& path, std::string_view content) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (descriptor < 0) fail_to("write", path);
  write_and_close(descriptor, path, content);
}

void replace_file(const std::string& from, const std::string& to) {
  boost::system::error_code error;
  fs::rename(from, to, error);
  if (error) throw WriteError(error.value(), "write " + to);
}

void touch(const std::string& path) { utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

std::string system_temporary_folder() { return "/tmp"; }

TemporaryFolder::TemporaryFolder(const std::string& prefix) : path_(prefix + "XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) fail_to("write in", parent_path(prefix));
}

bool is_program(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         ::access(path.c_str(), X_OK) == 0;
}

bool can_enter(const std::string& folder) {
  return ::faccessat(AT_FDCWD, folder.c_str(), X_OK, AT_EACCESS) == 0;
}

std::optional<FileStatus> status_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileStatus{static_cast<uint64_t>(status.st_size), to_time(status.st_mtim),
                    to_time(status.st_ctim), status.st_uid != geteuid() && status.st_uid != 0,
                    (status.st_mode & (S_IWGRP | S_IWOTH)) != 0};
}

bool can_write(const std::string& path) {
  return faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
}

std::optional<Mount> mount_of(const std::string& path) {
  struct statvfs mount{};
  if (statvfs(path.c_str(), &mount) != 0) return std::nullopt;
  // Some FUSE file systems have no size to report.
  const uint64_t free_bytes = mount.f_blocks == 0 ? UINT64_MAX : mount.f_bavail * mount.f_frsize;
  return Mount{(mount.f_flag & ST_NOEXEC) != 0, free_bytes};
}

}  // namespace archload::host::os
