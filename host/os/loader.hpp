// What the system's dynamic loader has loaded, and where it looks.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"

namespace archload::host::os {

struct LoadedLibrary {
  std::string soname;  // its file's name if it declares none, and always on Windows
  std::string path;
};
std::vector<LoadedLibrary> loaded_libraries();
std::optional<std::string> loaded_library_path(const std::string& soname);

// An entry of a search path with the folder of `file` for $ORIGIN, and "." for an empty one.
std::string expand_origin(const std::string& entry, const std::string& file);

// The folders that kLibraryPathVariable stands for. Empty and relative entries are dropped.
Strings library_path_folders();
// On Linux: those, then the folders of ld.so.conf and the defaults. On Windows: the program's
// folder, those that it has added, then those. The ones that exist, each once.
Strings system_library_folders();

}  // namespace archload::host::os
