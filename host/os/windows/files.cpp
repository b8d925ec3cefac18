#include "os/files.hpp"

#include "os/links.hpp"
#include "os/loader.hpp"
#include "os/native_path.hpp"
#include "os/windows/win32.hpp"

namespace archload::host::os {
namespace {

// Not Boost's status(), to which a file in OneDrive is no regular file.
std::optional<BY_HANDLE_FILE_INFORMATION> information_of(const std::string& path) {
  const OpenFile file(path);
  BY_HANDLE_FILE_INFORMATION information{};
  if (!file || GetFileType(file.handle()) != FILE_TYPE_DISK ||
      GetFileInformationByHandle(file.handle(), &information) == FALSE) {
    return std::nullopt;
  }
  return information;
}

std::string without_verbatim_prefix(const std::string& path) {
  if (path.starts_with(R"(\\?\UNC\)")) return '\\' + path.substr(7);
  return path.starts_with(R"(\\?\)") && path.find(':') == 5 ? path.substr(4) : path;
}

[[noreturn]] void throw_unreadable(const std::string& path, std::error_code error) {
  if (error == std::errc::no_such_file_or_directory) {
    throw UnreadableFile(is_link(path) ? "is a dangling link" : "does not exist");
  }
  throw UnreadableFile("cannot be read: " + error.message());
}

// How much of the pattern's start is one item that takes this letter; 0 if it does not.
size_t item_taking(std::string_view pattern, char letter) {
  const bool negated = pattern.starts_with("[!") || pattern.starts_with("[^");
  const size_t first = negated ? 2 : 1;
  const size_t end = pattern.starts_with('[') ? pattern.find(']', first + 1) : std::string::npos;
  if (end == std::string::npos) return pattern.starts_with('?') || pattern.starts_with(letter);
  bool listed = false;
  for (size_t at = first; at < end; ++at) {
    const char lowest = pattern[at];
    if (at + 2 < end && pattern[at + 1] == '-') at += 2;
    listed = listed || (letter >= lowest && letter <= pattern[at]);
  }
  return listed != negated ? end + 1 : 0;
}

}  // namespace

fs::path to_path(std::string_view text) { return widen(text.data(), text.size()); }

std::string to_text(const fs::path& path) {
  return narrow(path.has_root_name() ? fs::path(path).make_preferred().native()
                                     : path.generic_wstring());
}

std::string comparable(std::string_view path) { return replace_all(lowercase(path), "\\", "/"); }

std::string absolute_path(const std::string& path) {
  const std::wstring typed = widen(path.empty() ? "." : without_verbatim_prefix(path));
  const std::string full = text_from(
      [&](wchar_t* to, DWORD room) { return GetFullPathNameW(typed.c_str(), room, to, nullptr); });
  return without_dots(to_path(full.empty() ? path : full));
}

std::string real_path(const std::string& path) {
  const OpenFile file(path);
  const std::string real = text_from([&](wchar_t* to, DWORD room) {
    return file ? GetFinalPathNameByHandleW(file.handle(), to, room, 0) : 0;
  });
  return real.empty() ? path : without_dots(to_path(without_verbatim_prefix(real)));
}

bool is_folder(const std::string& path) {
  const auto found = information_of(path);
  return found && (found->dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
}

bool is_file(const std::string& path) {
  const auto found = information_of(path);
  return found && (found->dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0;
}

std::optional<FileIdentity> identify(const std::string& path) {
  constexpr int64_t kTicksPerSecond = 10'000'000;
  const auto found = information_of(path);
  if (!found) return std::nullopt;
  const FILETIME time = found->ftLastWriteTime;
  const auto ticks = static_cast<int64_t>(from_halves(time.dwHighDateTime, time.dwLowDateTime));
  return FileIdentity{found->dwVolumeSerialNumber,
                      from_halves(found->nFileIndexHigh, found->nFileIndexLow),
                      static_cast<int64_t>(from_halves(found->nFileSizeHigh, found->nFileSizeLow)),
                      ticks / kTicksPerSecond, ticks % kTicksPerSecond * 100};
}

// Windows' own PathMatchSpec knows no [a-z], and gives ';' and "*.*" other meanings.
bool matches_glob(const std::string& pattern, const std::string& name) {
  const std::string glob = comparable(pattern);
  const std::string text = comparable(name);
  size_t in_glob = 0;
  std::optional<std::pair<size_t, size_t>> last_star;
  for (size_t in_text = 0; in_text < text.size();) {
    if (glob[in_glob] == '*') {
      last_star = {++in_glob, in_text};
    } else if (const size_t item =
                   item_taking(std::string_view(glob).substr(in_glob), text[in_text])) {
      in_glob += item;
      ++in_text;
    } else if (last_star) {
      in_glob = last_star->first;
      in_text = ++last_star->second;
    } else {
      return false;
    }
  }
  return glob.find_first_not_of('*', in_glob) == std::string::npos;
}

Strings find_programs(const std::string& name) {
  Strings found;
  for (const std::string& folder : library_path_folders()) {
    if (std::string path = join_path(folder, name + ".exe"); is_file(path)) found.push_back(path);
  }
  return found;
}

InputFile::InputFile(const std::string& path) {
  OpenFile file(path, GENERIC_READ);
  if (!file) throw_unreadable(path, last_error());
  BY_HANDLE_FILE_INFORMATION information{};
  if (GetFileType(file.handle()) != FILE_TYPE_DISK ||
      GetFileInformationByHandle(file.handle(), &information) == FALSE) {
    throw UnreadableFile("is not a regular file");
  }
  if ((information.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    throw UnreadableFile("is a folder, not a regular file");
  }
  size_ = from_halves(information.nFileSizeHigh, information.nFileSizeLow);
  handle_ = file.release();
}

InputFile::~InputFile() { CloseHandle(as_handle(handle_)); }

void InputFile::read(uint64_t offset, void* to, size_t count) const {
  for (size_t done = 0; done < count;) {
    OVERLAPPED place = at_offset(offset + done);
    DWORD got = 0;
    const auto wanted = static_cast<DWORD>(std::min(count - done, kLargestTransfer));
    if (ReadFile(as_handle(handle_), static_cast<char*>(to) + done, wanted, &got, &place) ==
            FALSE &&
        GetLastError() != ERROR_HANDLE_EOF) {
      throw_unreadable("", last_error());
    }
    if (got == 0) throw UnreadableFile("became shorter while it was being read");
    done += got;
  }
}

}  // namespace archload::host::os
