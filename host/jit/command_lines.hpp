// The compilers' arguments.
#pragma once

#include <string>

#include "jit/recipe.hpp"
#include "jit/toolchains.hpp"
#include "jit/workspace.hpp"

namespace archload::host {

// What follows the compiler's name, short of the files. Throws BuildError for a flag that nvcc's
// shell would act on.
Strings compile_arguments(const Recipe& recipe, const Toolchain& toolchain,
                          const Workspace& workspace);

// For the C++ compiler, which links GPU builds too: it needs no shell, and adds no empty image.
// `toolkit_folders` hold CUDA's libraries.
Strings link_arguments(const Recipe& recipe, const Strings& toolkit_folders);

// The files that the author's flags could bring into the link, whether or not they exist. A
// linker's trace leaves out scripts, and can leave out an archive that had nothing to give.
Strings possible_link_inputs(const Recipe& recipe);

}  // namespace archload::host
