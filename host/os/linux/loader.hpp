// Where glibc's loader looks.
#pragma once

#include "os/loader.hpp"

namespace archload::host::os {

// The folders that one folder of a search path stands for, in the loader's order: those of its
// subfolders for particular processors (glibc-hwcaps) that exist and suit this one, then itself.
Strings folders_searched_in(const std::string& folder);

// LD_LIBRARY_PATH as the loader reads it. There, $ORIGIN is the program's folder.
Strings library_path_entries();
// The files that ld.so.cache lists under this name, in the loader's order and of any architecture.
Strings cached_library_paths(const std::string& soname);
Strings default_library_folders();

}  // namespace archload::host::os
