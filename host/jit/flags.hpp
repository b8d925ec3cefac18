// An author's flags, sorted by who takes them, so that one list serves nvcc and the C++ compiler.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "jit/build_file.hpp"

namespace archload::host {

struct Flags {
  Strings include_dirs;  // absolute, as are the next two
  Strings library_dirs;
  Strings library_files;
  Strings library_names;
  Strings forced_includes;  // absolute, or left for the include folders to supply
  // The last word on each macro: "NAME=value", or nothing to undefine it.
  std::map<std::string, std::optional<std::string>> macros;
  Strings standard;  // "-std=c++20", spelt alike for both compilers
  Strings host;
  Strings nvcc;
  Strings linker;  // in order, with the libraries that stand between its options

  bool ask_for_fast_math(bool with_nvcc) const;
  bool are_for_debugging() const;
};

Flags sort_flags(const BuildSettings& settings);

bool is_host_fast_math(const std::string& flag);

}  // namespace archload::host
