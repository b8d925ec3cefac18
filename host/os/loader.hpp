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

// LD_LIBRARY_PATH as the loader reads it, with "." for an empty entry.
Strings library_path_entries();
// Every file that ld.so.cache lists under this name, whatever its processor.
Strings cached_library_paths(const std::string& soname);
Strings default_library_folders();

// The existing folders of LD_LIBRARY_PATH, ld.so.conf and the defaults, in order and each once.
// Empty and relative entries are dropped.
Strings system_library_folders();

}  // namespace archload::host::os
