#include "support/system.hpp"

#include <windows.h>

#include <algorithm>
#include <boost/nowide/convert.hpp>
#include <cctype>

#include "support/libraries.hpp"

namespace archload::test {
namespace {

using boost::nowide::narrow;
using boost::nowide::widen;

// Where no letter and no version follows.
std::string with_suffix(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; ++at) {
    const auto next = static_cast<unsigned char>(text[at + from.size()]);
    if (std::isalnum(next) == 0 && next != '.') text.replace(at, from.size(), to);
  }
  return text;
}

template <class Function>
Function* wine_function(const wchar_t* library, const char* name) {
  const auto address = GetProcAddress(GetModuleHandleW(library), name);
  if (address == nullptr) throw std::runtime_error("these tests need Wine");
  return reinterpret_cast<Function*>(reinterpret_cast<void (*)()>(address));
}

std::string for_linux(const std::string& argument) {
  if (argument.find(":\\") != 1) return argument;
  return wine_function<char*(const wchar_t*)>(L"kernel32",
                                              "wine_get_unix_file_name")(widen(argument).c_str());
}

}  // namespace

std::string native(const std::string& text) {
  std::string result = with_suffix(text, ".so", ".dll");
  std::ranges::replace(result, '/', '\\');
  return result;
}

std::string as_on_linux(const std::string& text) {
  std::string result = with_suffix(text, ".dll", ".so");
  std::ranges::replace(result, '\\', '/');
  return result;
}

std::optional<std::string> get_variable(const std::string& name) {
  std::wstring value(GetEnvironmentVariableW(widen(name).c_str(), nullptr, 0), L'\0');
  if (value.empty()) return std::nullopt;
  value.resize(GetEnvironmentVariableW(widen(name).c_str(), value.data(), value.size()));
  return narrow(value);
}

void set_variable(const std::string& name, const std::optional<std::string>& value) {
  SetEnvironmentVariableW(widen(name).c_str(), value ? widen(*value).c_str() : nullptr);
}

// MinGW is a Linux program, which Wine can start but whose output it cannot catch.
Result compile_library(const std::string&, Arguments command, const Arguments& flags) {
  const TempDir scratch;
  const std::string log = write_file(scratch / "log", "");
  command.insert(command.begin(), {"/bin/sh", "-c", R"(exec "$@" >"$0" 2>&1)", log});
  command.emplace_back("-s");
  command.insert(command.end(), flags.begin(), flags.end());
  std::vector<char*> pointers;
  for (std::string& argument : command) pointers.push_back((argument = for_linux(argument)).data());
  pointers.push_back(nullptr);
  const LONG status = wine_function<LONG(char* const*, int)>(L"ntdll", "__wine_unix_spawnvp")(
      pointers.data(), TRUE);
  return {static_cast<int>(status), read_file(log), ""};
}

}  // namespace archload::test
