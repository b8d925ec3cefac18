#include "os/files.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <boost/filesystem/operations.hpp>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "os/native_path.hpp"
#include "os/process.hpp"

namespace archload::host::os {
namespace {

[[noreturn]] void throw_unreadable(const std::string& path, int error) {
  struct stat link{};
  const bool is_link = lstat(path.c_str(), &link) == 0 && S_ISLNK(link.st_mode);
  if (error == ENOENT) throw UnreadableFile(is_link ? "is a dangling link" : "does not exist");
  if (error == ELOOP) throw UnreadableFile("is a link that loops");
  throw UnreadableFile("cannot be read: " + std::generic_category().message(error));
}

void require_regular(const struct stat& status) {
  if (S_ISDIR(status.st_mode)) throw UnreadableFile("is a folder, not a regular file");
  if (S_ISFIFO(status.st_mode)) throw UnreadableFile("is a FIFO, not a regular file");
  if (!S_ISREG(status.st_mode)) throw UnreadableFile("is not a regular file");
}

}  // namespace

fs::path to_path(std::string_view text) { return {text.begin(), text.end()}; }

std::string to_text(const fs::path& path) { return path.string(); }

std::string comparable(std::string_view path) { return std::string(path); }

std::string absolute_path(const std::string& path) {
  boost::system::error_code error;
  const fs::path absolute = fs::system_complete(path.empty() ? "." : path, error);
  return without_dots(error ? path : absolute);
}

std::string real_path(const std::string& path) {
  // Boost.Filesystem 1.74's canonical() never returns from a link loop.
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  return real ? real.get() : path;
}

bool is_folder(const std::string& path) {
  boost::system::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool is_file(const std::string& path) {
  boost::system::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::optional<FileIdentity> identify(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileIdentity{status.st_dev, status.st_ino, status.st_size, status.st_mtim.tv_sec,
                      status.st_mtim.tv_nsec};
}

bool matches_glob(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

Strings find_programs(const std::string& name) {
  Strings found;
  for (const std::string& folder : split(environment("PATH"), ":")) {
    const std::string path = join_path(folder, name);
    if (folder.starts_with('/') && is_file(path) && access(path.c_str(), X_OK) == 0) {
      append_unique(found, path);
    }
  }
  return found;
}

InputFile::InputFile(const std::string& path) {
  // Checked before opening, since opening a device can have effects.
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) throw_unreadable(path, errno);
  require_regular(status);
  handle_ = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (handle_ < 0) throw_unreadable(path, errno);
  size_ = static_cast<uint64_t>(status.st_size);
}

InputFile::~InputFile() { close(static_cast<int>(handle_)); }

void InputFile::read(uint64_t offset, void* to, size_t count) const {
  for (size_t done = 0; done < count;) {
    const ssize_t got = pread(static_cast<int>(handle_), static_cast<char*>(to) + done,
                              count - done, static_cast<off_t>(offset + done));
    if (got == 0) throw UnreadableFile("became shorter while it was being read");
    if (got < 0 && errno != EINTR) throw_unreadable("", errno);
    if (got > 0) done += static_cast<size_t>(got);
  }
}

}  // namespace archload::host::os
