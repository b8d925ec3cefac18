#include "jit/digest.hpp"

#include <fmt/core.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "os/files.hpp"

namespace archload::host {

std::string digest_of(std::string_view content) {
  const XXH128_hash_t hash = XXH3_128bits(content.data(), content.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64).substr(0, kDigestLength);
}

std::string digest_of_file(const std::string& path) try {
  constexpr uint64_t kLargestFile = uint64_t{4} << 30;
  return digest_of(os::read_file(path, kLargestFile));
} catch (const os::UnreadableFile&) {
  return std::string(kAbsent);
}

std::string digest_of_program(const std::string& path) try {
  const os::InputFile file(path);
  const size_t end_bytes = std::min<uint64_t>(file.size(), 32 << 10);
  std::string ends(2 * end_bytes, '\0');
  file.read(0, ends.data(), end_bytes);
  file.read(file.size() - end_bytes, ends.data() + end_bytes, end_bytes);
  return digest_of(ends + std::to_string(file.size()));
} catch (const os::UnreadableFile&) {
  return std::string(kAbsent);
}

}  // namespace archload::host
