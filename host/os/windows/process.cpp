#include "os/process.hpp"

#include <elf.h>
#include <fmt/core.h>
#include <io.h>

#include <boost/nowide/args.hpp>
#include <functional>

#include "os/files.hpp"
#include "os/links.hpp"
#include "os/windows/win32.hpp"

namespace archload::host::os {
namespace {

// Pinned: threads may still be in a plugin's code, called from ours, when the application frees it.
HMODULE pin_own_module() {
  static constexpr wchar_t kInThisModule = 0;
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     &kInThisModule, &module);
  return module;
}

HINSTANCE__* const kOwnModule = pin_own_module();

// The machine or container within which a process number means something.
std::string number_space() {
  wchar_t name[MAX_COMPUTERNAME_LENGTH + 1] = {};
  DWORD room = std::size(name);
  GetComputerNameW(name, &room);
  return fmt::format("{:x}p", static_cast<uint32_t>(std::hash<std::wstring_view>()(name)));
}

}  // namespace

// Not getenv, which misses what a program with another C runtime, such as Python, has set.
std::optional<std::string> find_environment(const char* name) {
  const std::wstring wide = widen(name);
  if (GetEnvironmentVariableW(wide.c_str(), nullptr, 0) == 0) return std::nullopt;
  return text_from(
      [&](wchar_t* to, DWORD room) { return GetEnvironmentVariableW(wide.c_str(), to, room); });
}

// In capitals, as their case doesn't count.
std::vector<std::string> environment_names() {
  std::vector<std::string> names;
  wchar_t* const block = GetEnvironmentStringsW();
  for (wchar_t* entry = block; *entry != L'\0'; entry += std::wcslen(entry) + 1) {
    if (*entry != L'=') names.push_back(split(narrow(CharUpperW(entry)), "=")[0]);
  }
  FreeEnvironmentStringsW(block);
  return names;
}

std::string environment(const char* name) {
  return replace_all(find_environment(name).value_or(""), "\"", "");
}

bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(as_handle(_get_osfhandle(_fileno(stream))), &mode) != FALSE;
}

std::string executable_path() { return real_path(path_of_module(nullptr)); }

bool is_built_into_program() { return kOwnModule == GetModuleHandleW(nullptr); }

std::vector<std::string> own_module_names() {
  return link_chain(absolute_path(path_of_module(kOwnModule)));
}

std::string process_tag() { return number_space() + std::to_string(GetCurrentProcessId()); }

bool has_ended(const std::string& tag) {
  const std::string space = number_space();
  const int number =
      tag.starts_with(space) ? parse_number(tag.substr(space.size())).value_or(0) : 0;
  if (number <= 0) return false;
  HANDLE process = OpenProcess(SYNCHRONIZE, FALSE, static_cast<DWORD>(number));
  if (process == nullptr) return GetLastError() == ERROR_INVALID_PARAMETER;
  const bool ended = WaitForSingleObject(process, 0) == WAIT_OBJECT_0;
  CloseHandle(process);
  return ended;
}

bool call_around_forks(void (*)(), void (*)(), void (*)()) { return false; }

Utf8Program::Utf8Program(int argc, char** argv) : previous_code_page_(GetConsoleOutputCP()) {
  const boost::nowide::args as_utf8(argc, argv);
  arguments.assign(argv, argv + argc);
  SetConsoleOutputCP(CP_UTF8);
}

Utf8Program::~Utf8Program() { SetConsoleOutputCP(previous_code_page_); }

uint16_t native_machine() { return EM_X86_64; }

std::string system_description() {
  // GetVersionEx tells a program only of the versions that its manifest knows.
  OSVERSIONINFOW version{};
  version.dwOSVersionInfoSize = sizeof version;
  ntdll_function<LONG(OSVERSIONINFOW*)>("RtlGetVersion")(&version);
  return fmt::format("Windows {}.{}.{} x86_64", version.dwMajorVersion, version.dwMinorVersion,
                     version.dwBuildNumber);
}

}  // namespace archload::host::os
