// The members of a static archive.
#pragma once

#include <vector>

#include "binary/object_file.hpp"

namespace archload::host {

inline constexpr std::string_view kArchiveMagic = "!<arch>\n";
inline constexpr std::string_view kThinArchiveMagic = "!<thin>\n";

// Without the tables of symbols and names. Throws BadFile.
std::vector<Extent> read_archive_members(const Bytes& archive);

}  // namespace archload::host
