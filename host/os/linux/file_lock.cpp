#include "os/linux/file_lock.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "os/files.hpp"
#include "os/writing.hpp"

namespace archload::host::os {
namespace {

struct flock whole_file() {
  struct flock range{};
  range.l_type = F_WRLCK;
  range.l_whence = SEEK_SET;
  return range;
}

bool is_still_at(int descriptor, const std::string& path) {
  struct stat opened{};
  const std::optional<FileIdentity> named = identify(path);
  return named && fstat(descriptor, &opened) == 0 && opened.st_ino == named->inode;
}

}  // namespace

FileLock::~FileLock() {
  if (held_ && is_still_at(descriptor_, path_)) unlink(path_.c_str());
  if (descriptor_ >= 0) close(descriptor_);
}

bool FileLock::try_lock() {
  while (!held_) {
    if (descriptor_ >= 0) close(descriptor_);
    descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (descriptor_ < 0) {
      const int error = errno;
      throw WriteError(error, "write in " + parent_path(path_));
    }
    struct flock range = whole_file();
    const bool locked = fcntl(descriptor_, F_SETLK, &range) == 0;
    if (!locked && (errno == EACCES || errno == EAGAIN || errno == EINTR)) return false;
    // The last holder removes the file, and a lock on a removed file keeps nobody out.
    held_ = !locked || is_still_at(descriptor_, path_);
  }
  return true;
}

int FileLock::holder() const {
  struct flock range = whole_file();
  const bool known = fcntl(descriptor_, F_GETLK, &range) == 0 && range.l_type != F_UNLCK;
  return known ? std::max(range.l_pid, 0) : 0;
}

}  // namespace archload::host::os
