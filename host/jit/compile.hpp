// Running the compilers on a recipe.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "jit/build_error.hpp"
#include "jit/inputs.hpp"
#include "jit/recipe.hpp"
#include "jit/toolchains.hpp"

namespace archload::host {

struct Compiled {
  std::string library;  // its bytes
  Inputs inputs;
};

// The compiler or the linker rejected the code.
class CompileError : public BuildError {
 public:
  CompileError(const Judgement& why, std::string error_line, std::optional<Inputs> read)
      : BuildError(why.detail, why.remedy, why.output),
        line(std::move(error_line)),
        inputs(std::move(read)) {}

  std::string line;
  // If they are all known. While they are unchanged, another try would give the same words.
  std::optional<Inputs> inputs;
};

// Works in a new folder that starts with `workspace_prefix`. Throws BuildError or os::WriteError.
Compiled compile(const Recipe& recipe, const Toolchain& toolchain,
                 const std::string& workspace_prefix);

}  // namespace archload::host
