// What a library has, or has instead, when the loader misses a symbol.
#pragma once

#include <optional>
#include <string>

namespace archload::host {

bool defines_symbol(const std::string& library_path, const std::string& symbol);

// A C++ function of the same name as one that is missing.
struct Namesake {
  std::string signature;
  // Set when the two differ in nothing but libstdc++'s string ABI: the _GLIBCXX_USE_CXX11_ABI of
  // the library that has it.
  std::optional<int> string_abi;
};

std::optional<Namesake> find_namesake(const std::string& library_path, const std::string& symbol);

}  // namespace archload::host
