// Between the host's UTF-8 text and Boost's paths.
#pragma once

#include <boost/filesystem/path.hpp>
#include <string>
#include <string_view>

namespace archload::host::os {

namespace fs = boost::filesystem;

fs::path to_path(std::string_view text);
std::string to_text(const fs::path& path);

// Without `.` parts or a trailing slash.
std::string without_dots(const fs::path& path);

}  // namespace archload::host::os
