// Building a few lines that are known to be right, which tells broken compilers from broken source.
#pragma once

#include "jit/compile.hpp"

namespace archload::host {

// Builds among the temporary files, and keeps nothing. With nvcc it throws ToolchainError if that
// fails, and otherwise another BuildError, or os::WriteError.
void prove_toolchain(const Toolchain& toolchain);

// Throws ToolchainError if nvcc gives the trial the error that it gave the recipe.
void blame_toolchain_if_due(const Toolchain& toolchain, const Recipe& recipe,
                            const CompileError& error);

}  // namespace archload::host
