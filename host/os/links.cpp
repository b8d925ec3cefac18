#include "os/links.hpp"

#include <boost/filesystem/operations.hpp>

#include "os/files.hpp"

namespace archload::host::os {

Strings link_chain(const std::string& path) {
  constexpr size_t kMostLinks = 40;  // where the kernel gives up
  Strings names{path};
  while (names.size() <= kMostLinks) {
    boost::system::error_code error;
    const std::string target = boost::filesystem::read_symlink(names.back(), error).string();
    if (error) break;
    const std::string next =
        target.starts_with('/') ? target : join_path(parent_path(names.back()), target);
    // Callers take a name's parents by its spelling, which a `..` would mislead.
    const bool climbs = contains(split(next, "/"), "..");
    names.push_back(climbs ? join_path(real_path(parent_path(next)), file_name(next)) : next);
  }
  append_unique(names, real_path(path));
  return names;
}

bool is_link(const std::string& path) {
  boost::system::error_code error;
  return boost::filesystem::is_symlink(path, error);
}

}  // namespace archload::host::os
