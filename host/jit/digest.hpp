// Short names for contents.
#pragma once

#include <string>
#include <string_view>

namespace archload::host {

constexpr size_t kDigestLength = 24;

// Hexadecimal. It tells accidents apart; the cache's permissions keep attackers out.
std::string digest_of(std::string_view content);

// What the two below give for a file that cannot be read.
constexpr std::string_view kAbsent = "absent";

std::string digest_of_file(const std::string& path);

// A compiler is too large to read on every load. This covers its size and both its ends, which
// hold a program's build ID and all of a script.
std::string digest_of_program(const std::string& path);

}  // namespace archload::host
