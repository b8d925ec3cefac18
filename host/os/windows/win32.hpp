// What the files of this folder share.
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <boost/nowide/convert.hpp>
#include <string>
#include <system_error>
#include <utility>

namespace archload::host::os {

using boost::nowide::narrow;
using boost::nowide::widen;

// As an errno where there is one, so that messages are the same as on Linux.
inline std::error_code last_error() {
  const std::error_condition error =
      std::system_category().default_error_condition(static_cast<int>(GetLastError()));
  return {error.value(), error.category()};
}

// For a function that fills a buffer and returns the text's length, or the buffer's if it is short.
template <class Fill>
std::string text_from(Fill fill) {
  for (std::wstring text(MAX_PATH, L'\0');; text.resize(text.size() * 2)) {
    const size_t length = fill(text.data(), static_cast<DWORD>(text.size()));
    if (length < text.size()) return narrow(text.data(), length);
  }
}

inline std::string path_of_module(HMODULE module) {
  return text_from([&](wchar_t* to, DWORD room) { return GetModuleFileNameW(module, to, room); });
}

template <class Function>
Function* ntdll_function(const char* name) {
  const auto address = GetProcAddress(GetModuleHandleW(L"ntdll.dll"), name);
  return reinterpret_cast<Function*>(reinterpret_cast<void (*)()>(address));
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): the portable headers keep a handle as an integer
inline HANDLE as_handle(intptr_t number) { return reinterpret_cast<HANDLE>(number); }

// A file or a folder, which others may go on using. last_error() says why it is not open.
class OpenFile {
 public:
  explicit OpenFile(const std::string& path, DWORD access = 0, DWORD creation = OPEN_EXISTING)
      : handle_(open(widen(path), access, creation)) {}
  ~OpenFile() {
    if (*this) CloseHandle(handle_);
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  explicit operator bool() const { return handle_ != INVALID_HANDLE_VALUE; }
  HANDLE handle() const { return handle_; }
  intptr_t release() {
    return reinterpret_cast<intptr_t>(std::exchange(handle_, INVALID_HANDLE_VALUE));
  }

 private:
  static HANDLE open(const std::wstring& path, DWORD access, DWORD creation) {
    return CreateFileW(path.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                       nullptr, creation, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  }

  HANDLE handle_;
};

// One read or write moves no more.
constexpr size_t kLargestTransfer = 1 << 30;

inline OVERLAPPED at_offset(uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

constexpr uint64_t from_halves(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

}  // namespace archload::host::os
