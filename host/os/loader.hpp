// What the system's dynamic loader has loaded, and where it looks.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"

namespace archload::host::os {

struct LoadedLibrary {
  std::string soname;  // its file's name if it declares none
  std::string path;
};
std::vector<LoadedLibrary> loaded_libraries();
std::optional<std::string> loaded_library_path(const std::string& soname);

// The folders that one folder of a search path stands for, in the loader's order: those of its
// subfolders for particular processors (glibc-hwcaps) that exist and suit this one, then itself.
Strings folders_searched_in(const std::string& folder);

// An entry of a search path with the folder of `file` for $ORIGIN, and "." for an empty one.
std::string expand_origin(const std::string& entry, const std::string& file);

// LD_LIBRARY_PATH as the loader reads it. There, $ORIGIN is the program's folder.
Strings library_path_entries();
// The files that ld.so.cache lists under this name, in the loader's order and of any architecture.
Strings cached_library_paths(const std::string& soname);
Strings default_library_folders();

// The folders that LD_LIBRARY_PATH stands for. Empty and relative entries are dropped.
Strings library_path_folders();
// Those, then the folders of ld.so.conf and the defaults: the ones that exist, each once.
Strings system_library_folders();

}  // namespace archload::host::os
