#include "support/process.hpp"

#include <windows.h>

#include <boost/nowide/convert.hpp>
#include <stdexcept>

namespace archload::test {
namespace {

using boost::nowide::narrow;
using boost::nowide::widen;

// Backslashes are doubled only before a quote.
std::string quoted_argument(const std::string& argument) {
  std::string text = "\"";
  size_t backslashes = 0;
  for (const char letter : argument) {
    if (letter == '"') text.append(backslashes + 1, '\\');
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    text += letter;
  }
  return text.append(backslashes, '\\') + "\" ";
}

std::wstring environment_block(const Environment& environment) {
  Arguments own;
  wchar_t* const start = GetEnvironmentStringsW();
  for (const wchar_t* entry = start; *entry != L'\0'; entry += wcslen(entry) + 1) {
    own.push_back(narrow(entry));
  }
  FreeEnvironmentStringsW(start);
  std::wstring block;
  for (const std::string& entry : child_entries(environment, own)) block += widen(entry) + L'\0';
  return block;
}

HANDLE inheritable_file(const std::string& path) {
  SECURITY_ATTRIBUTES inherited{sizeof inherited, nullptr, TRUE};
  return CreateFileW(widen(path).c_str(), GENERIC_WRITE, FILE_SHARE_READ, &inherited, CREATE_ALWAYS,
                     0, nullptr);
}

// As on Linux.
std::string read_lines(const std::string& path) {
  std::string text = read_file(path);
  std::erase(text, '\r');
  return text;
}

}  // namespace

Process::Process(const Arguments& command, const RunOptions& options)
    : timeout_seconds_(options.timeout_seconds) {
  std::wstring line;
  for (const std::string& argument : command) line += widen(quoted_argument(argument));
  STARTUPINFOW start{};
  start.cb = sizeof start;
  start.dwFlags = STARTF_USESTDHANDLES;
  start.hStdOutput = inheritable_file(output_ / "out");
  start.hStdError = inheritable_file(output_ / "err");
  PROCESS_INFORMATION child{};
  const BOOL started = CreateProcessW(
      widen(command[0]).c_str(), line.data(), nullptr, nullptr, TRUE, CREATE_UNICODE_ENVIRONMENT,
      environment_block(options.environment).data(),
      options.directory.empty() ? nullptr : widen(options.directory).c_str(), &start, &child);
  CloseHandle(start.hStdOutput);
  CloseHandle(start.hStdError);
  if (started == FALSE) throw std::runtime_error("cannot start " + command[0]);
  CloseHandle(child.hThread);
  handle_ = child.hProcess;
}

Process::~Process() {
  TerminateProcess(handle_, 1);
  CloseHandle(handle_);
}

Result Process::wait() {
  WaitForSingleObject(handle_, timeout_seconds_ * 1000);
  DWORD status = 0;
  GetExitCodeProcess(handle_, &status);
  return {static_cast<int>(status), read_lines(output_ / "out"), read_lines(output_ / "err")};
}

std::string own_program() {
  wchar_t path[4096];
  return narrow(path, GetModuleFileNameW(nullptr, path, std::size(path)));
}

}  // namespace archload::test
