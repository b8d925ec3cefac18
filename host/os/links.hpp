// Files that are installed as links.
#pragma once

#include <optional>
#include <string>

#include "base/text.hpp"

namespace archload::host::os {

// `path`, then each name that its links lead through, the real file's last. A file's neighbours can
// lie beside any of them: Bazel, Nix and uv gather links to separate packages in one tree, where a
// lone link in /usr/local/bin leads into a tree that is whole.
Strings link_chain(const std::string& path);

// Where a path under `root` would lead if that were the root of the file system, as it is of an
// unpacked image. Nothing if there is no such file.
std::optional<std::string> real_path_within(const std::string& root, const std::string& path);

// Whether it is a link, even one that leads nowhere.
bool is_link(const std::string& path);

}  // namespace archload::host::os
