#include "os/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <utility>

#include "os/files.hpp"
#include "os/writing.hpp"

namespace archload::host::os {
namespace {

void check_written(bool succeeded, const std::string& path) {
  const int error = errno;
  if (!succeeded) throw WriteError(error, "write " + path);
}

}  // namespace

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)),
      handle_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) {
  check_written(handle_ >= 0, path_);
}

OutputFile::~OutputFile() {
  if (handle_ >= 0) close(static_cast<int>(handle_));
}

void OutputFile::write_at(uint64_t offset, std::string_view data) const {
  for (size_t done = 0; done < data.size();) {
    const ssize_t written = pwrite(static_cast<int>(handle_), data.data() + done,
                                   data.size() - done, static_cast<off_t>(offset + done));
    check_written(written >= 0 || errno == EINTR, path_);
    if (written > 0) done += static_cast<size_t>(written);
  }
}

void OutputFile::finish() {
  check_written(ftruncate(static_cast<int>(handle_), static_cast<off_t>(size_)) == 0, path_);
  // Network file systems report a full disk only here.
  check_written(close(static_cast<int>(std::exchange(handle_, -1))) == 0, path_);
}

void flush_to_disk(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  check_written(descriptor >= 0, path);
  const int error = fsync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  if (error != 0) throw WriteError(error, "write " + path);
}

void copy_permissions(const std::string& from, const std::string& to) {
  struct stat status{};
  check_written(stat(from.c_str(), &status) == 0, to);
  // Set-user-ID must not pass to another owner.
  const mode_t kept = chown(to.c_str(), status.st_uid, status.st_gid) == 0 ? 07777 : 0777;
  check_written(chmod(to.c_str(), status.st_mode & kept) == 0, to);
}

void copy_modification_time(const std::string& from, const std::string& to) {
  struct stat status{};
  check_written(stat(from.c_str(), &status) == 0, to);
  const timespec times[] = {status.st_atim, status.st_mtim};
  check_written(utimensat(AT_FDCWD, to.c_str(), times, 0) == 0, to);
}

void require_replaceable(const std::string&) {}

void survive_file_size_limit() { std::signal(SIGXFSZ, SIG_IGN); }

EntryKind kind_of_entry(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return EntryKind::kNone;
  if (S_ISREG(status.st_mode)) return EntryKind::kFile;
  if (S_ISDIR(status.st_mode)) return EntryKind::kFolder;
  return S_ISLNK(status.st_mode) ? EntryKind::kLink : EntryKind::kSpecial;
}

std::string link_target(const std::string& path) {
  std::string target(PATH_MAX, '\0');
  const ssize_t length = readlink(path.c_str(), target.data(), target.size());
  if (length < 0) throw UnreadableFile("is a link that cannot be read");
  target.resize(static_cast<size_t>(length));
  return target;
}

uint64_t stored_bytes(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return 0;
  return static_cast<uint64_t>(std::min<int64_t>(status.st_size, status.st_blocks * S_BLKSIZE));
}

}  // namespace archload::host::os
