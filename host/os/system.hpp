// The system that this code runs on. Code for one alone lives in folders named linux and windows.
#pragma once

#include <type_traits>

namespace archload::host::os {

// For a word, a table or a rule that differs between the two.
template <class Value>
constexpr Value by_system([[maybe_unused]] Value on_linux,
                          [[maybe_unused]] std::type_identity_t<Value> on_windows) {
#ifdef _WIN32
  return on_windows;
#else
  return on_linux;
#endif
}

inline constexpr const char* kLibrarySuffix = by_system(".so", ".dll");
inline constexpr const char* kLibraryPathVariable = by_system("LD_LIBRARY_PATH", "PATH");
inline constexpr const char* kSlashes = by_system("/", "/\\");
inline constexpr const char* kListSeparator = by_system(":", ";");

}  // namespace archload::host::os
