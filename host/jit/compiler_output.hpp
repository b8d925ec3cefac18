// Reading what compilers and linkers print: whose fault a failure is, and which files they read.
#pragma once

#include <string>
#include <string_view>

#include "base/text.hpp"

namespace archload::host {

// The value of a setting that `nvcc -v` printed.
std::string nvcc_setting(const std::string& output, const std::string& name);

// The line that best says why a step failed; empty if there are no lines.
std::string first_error(const Strings& lines);

// The line that tells of a signal, or of a want of memory or a failed write; or empty.
std::string passing_cause(const Strings& lines);

// What an error shows to be wrong with the CUDA toolkit, as a clause that follows nvcc's path; or
// empty.
std::string toolkit_fault(const std::string& error);

// Whether nvcc refused its C++ compiler, or could not start it.
bool blames_host_compiler(const std::string& error);

// What `c++ -E -v` says of itself.
struct CompilerAccount {
  Strings include_folders;  // in which it would look, even those that do not exist
  Strings programs;         // that do its work, whatever wraps them
  bool is_clang = false;
};
CompilerAccount parse_compiler_account(const std::string& output);

// The prerequisites in a compiler's make rule. nvcc escapes less than the others.
Strings parse_make_rule(std::string_view rule, bool from_nvcc);

// The existing files that a line of a linker's trace names. Any other line names none.
Strings files_in_link_trace(const std::string& line);

}  // namespace archload::host
