// Running the compilers on a recipe.
#pragma once

#include <optional>
#include <string>

#include "jit/compilers.hpp"
#include "jit/inputs.hpp"
#include "jit/recipe.hpp"

namespace archload::host {

struct Toolchain {
  CxxCompiler cxx;
  std::optional<Nvcc> nvcc;  // for a GPU

  // "nvcc 13.0" or "g++"
  std::string text() const;
};

struct Compiled {
  std::string library;  // its bytes
  Inputs inputs;
};

// Works in a new folder that starts with `workspace_prefix`. Throws BuildError or os::WriteError.
Compiled compile(const Recipe& recipe, const Toolchain& toolchain,
                 const std::string& workspace_prefix);

}  // namespace archload::host
