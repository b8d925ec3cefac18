#include "os/links.hpp"

#include <boost/filesystem/operations.hpp>

#include "os/files.hpp"
#include "os/native_path.hpp"
#include "os/system.hpp"

namespace archload::host::os {

constexpr size_t kMostLinks = 40;  // where the kernel gives up

Strings link_chain(const std::string& path) {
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

std::optional<std::string> real_path_within(const std::string& root, const std::string& path) {
  Strings ahead = split(path_below(root, path).value_or(""), kSlashes);
  std::string reached = root;
  for (size_t links = 0; !ahead.empty() && links <= kMostLinks;) {
    const std::string name = ahead.front();
    ahead.erase(ahead.begin());
    if (name == ".." && reached != root) reached = parent_path(reached);
    if (name.empty() || name == "." || name == "..") continue;
    boost::system::error_code not_a_link;
    const fs::path target = fs::read_symlink(to_path(join_path(reached, name)), not_a_link);
    if (not_a_link) {
      reached = join_path(reached, name);
      continue;
    }
    ++links;
    if (target.has_root_path()) reached = root;
    const Strings parts = split(to_text(target.relative_path()), kSlashes);
    ahead.insert(ahead.begin(), parts.begin(), parts.end());
  }
  return ahead.empty() && identify(reached) ? std::optional(reached) : std::nullopt;
}

bool is_link(const std::string& path) {
  boost::system::error_code error;
  return fs::is_symlink(to_path(path), error);
}

}  // namespace archload::host::os
