// Tests that run on both systems spell their files as Linux does.
#pragma once

#include <optional>
#include <string>

namespace archload::test {

inline constexpr bool kOnWindows = ARCHLOAD_TEST_ON_WINDOWS;

inline constexpr const char* kLibraryPath = kOnWindows ? "PATH" : "LD_LIBRARY_PATH";
inline constexpr const char* kListSeparator = kOnWindows ? ";" : ":";
inline constexpr const char* kCommand = kOnWindows ? ARCHLOAD_TEST_BUILD_DIR "/bin/archload.exe"
                                                   : ARCHLOAD_TEST_BUILD_DIR "/bin/archload";

// On Windows, "sm90/demo.so" becomes "sm90\\demo.dll", and back.
std::string native(const std::string& text);
std::string as_on_linux(const std::string& text);

std::optional<std::string> get_variable(const std::string& name);
void set_variable(const std::string& name, const std::optional<std::string>& value);

}  // namespace archload::test
