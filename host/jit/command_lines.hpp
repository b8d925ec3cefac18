// The compilers' arguments.
#pragma once

#include <string>

#include "jit/recipe.hpp"
#include "jit/workspace.hpp"

namespace archload::host {

// What follows the compiler's name, short of the files. Throws BuildError for a flag that nvcc's
// shell would act on.
Strings compile_arguments(const Recipe& recipe, const Workspace& workspace);

// For the C++ compiler, which links GPU builds too: it needs no shell, and adds no empty image.
// `toolkit_folders` hold CUDA's libraries.
Strings link_arguments(const Recipe& recipe, const Strings& toolkit_folders);

// The file of each static library that the link may take from the author's folders.
Strings linked_archives(const Recipe& recipe);

}  // namespace archload::host
