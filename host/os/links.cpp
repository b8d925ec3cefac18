#include "os/links.hpp"

#include <boost/filesystem/operations.hpp>

#include "os/files.hpp"
#include "os/native_path.hpp"
#include "os/system.hpp"

namespace archload::host::os {

Strings link_chain(const std::string& path) {
  constexpr size_t kMostLinks = 40;  // where the kernel gives up
  Strings names{path};
  while (names.size() <= kMostLinks) {
    boost::system::error_code error;
    const std::string target = to_text(fs::read_symlink(to_path(names.back()), error));
    if (error) break;
    const std::string next =
        to_path(target).has_root_path() ? target : join_path(parent_path(names.back()), target);
    // Callers take a name's parents by its spelling, which a `..` would mislead.
    const bool climbs = contains(split(next, kSlashes), "..");
    names.push_back(climbs ? join_path(real_path(parent_path(next)), file_name(next)) : next);
  }
  append_unique(names, real_path(path));
  return names;
}

bool is_link(const std::string& path) {
  boost::system::error_code error;
  return fs::is_symlink(to_path(path), error);
}

}  // namespace archload::host::os
