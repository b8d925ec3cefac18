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

constexpr uint64_t kBlockSize = 4096;

void check_written(bool succeeded, const std::string& path) {
  const int error = errno;
  if (!succeeded) throw WriteError(error, "write " + path);
}

}  // namespace

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) {
  check_written(descriptor_ >= 0, path_);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void OutputFile::append(std::string_view data) {
  static constexpr char kZeros[kBlockSize] = {};
  size_t unwritten = 0;
  for (size_t at = 0; at < data.size();) {
    const std::string_view block = data.substr(at, kBlockSize - (size_ + at) % kBlockSize);
    if (block == std::string_view(kZeros, block.size())) {
      write_at(size_ + unwritten, data.substr(unwritten, at - unwritten));
      unwritten = at + block.size();
    }
    at += block.size();
  }
  write_at(size_ + unwritten, data.substr(unwritten));
  size_ += data.size();
}

void OutputFile::write_at(uint64_t offset, std::string_view data) const {
  for (size_t done = 0; done < data.size();) {
    const ssize_t written = pwrite(descriptor_, data.data() + done, data.size() - done,
                                   static_cast<off_t>(offset + done));
    check_written(written >= 0 || errno == EINTR, path_);
    if (written > 0) done += static_cast<size_t>(written);
  }
}

void OutputFile::finish() {
  check_written(ftruncate(descriptor_, static_cast<off_t>(size_)) == 0, path_);
  // Network file systems report a full disk only here.
  check_written(close(std::exchange(descriptor_, -1)) == 0, path_);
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
