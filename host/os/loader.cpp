#include "os/loader.hpp"

#include "os/files.hpp"

namespace archload::host::os {

std::optional<std::string> loaded_library_path(const std::string& soname) {
  for (const LoadedLibrary& library : loaded_libraries()) {
    if (comparable(library.soname) == comparable(soname)) return library.path;
  }
  return std::nullopt;
}

std::string expand_origin(const std::string& entry, const std::string& file) {
  if (entry.empty()) return ".";
  return replace_all(replace_all(entry, "${ORIGIN}", "$ORIGIN"), "$ORIGIN", parent_path(file));
}

}  // namespace archload::host::os
