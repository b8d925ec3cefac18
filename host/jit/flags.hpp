// An author's flags, sorted by who takes them, so that one list serves nvcc and the C++ compiler.
#pragma once

#include <string>
#include <string_view>

#include "jit/build_file.hpp"

namespace archload::host {

struct Flags {
  Strings include_dirs;  // absolute, as are the next two
  Strings library_dirs;
  Strings library_files;
  Strings library_names;
  Strings definitions;  // "NAME=value"
  Strings common;       // spelt alike for both compilers
  Strings host;
  Strings nvcc;
  Strings linker;

  bool ask_for_fast_math(bool with_nvcc) const;
};

Flags sort_flags(const BuildSettings& settings);

bool is_host_fast_math(const std::string& flag);

// Whether nvcc's shell, and its own splitting at commas, leave the text as it is.
bool is_plain(std::string_view text, std::string_view also_allowed = "");

}  // namespace archload::host
