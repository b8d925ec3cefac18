// What to build: a source candidate's files and flags, for one target.
#pragma once

#include <optional>
#include <string>

#include "jit/flags.hpp"
#include "select/report.hpp"
#include "select/request.hpp"

namespace archload::host {

struct Recipe {
  std::string name;
  std::string origin;          // the candidate's path
  std::optional<Version> gpu;  // none: CPU code, by the C++ compiler alone
  bool fast_math = false;
  std::string version_script;
  Flags flags;

  // Every folder that headers are named from: first the include folders, archload's last among
  // them, then the sources' own. The cache knows files as "NUMBER/name", so a project can move.
  Strings folders;
  size_t include_count = 0;
  Strings units;            // the files to compile, in that form
  Strings forced_includes;  // in that form too, or bare names

  // The path of a file in that form. Any other path stays as it is.
  std::string locate(const std::string& file) const;

  std::string target_text() const { return gpu ? Arch{*gpu}.folder() : "cpu"; }
  const char* math() const { return fast_math ? "fast" : "precise"; }

  // All of the above that shapes the library, with the sources' contents.
  std::string fingerprint() const;
};

// Throws BuildError.
Recipe make_recipe(const Request& request, const Candidate& candidate, const Target& target);

}  // namespace archload::host
