#include "images/archive.hpp"

#include "base/text.hpp"
#include "binary/limits.hpp"

namespace archload::host {

std::vector<Extent> read_archive_members(const Bytes& archive) {
  constexpr uint64_t kHeaderSize = 60;
  constexpr size_t kSizeAt = 48;
  constexpr size_t kDigits = 10;
  std::vector<Extent> members;
  for (uint64_t at = kArchiveMagic.size(); at < archive.size(); at += at % 2) {
    archive.require_present(at, kHeaderSize);
    const std::string header = archive.read_text(at, kHeaderSize);
    const std::string digits(trim(std::string_view(header).substr(kSizeAt, kDigits)));
    if (!header.ends_with("`\n") || digits.empty() ||
        digits.find_first_not_of("0123456789") != std::string::npos) {
      throw_damaged("a member's header makes no sense");
    }
    const uint64_t size = std::stoull(digits);
    archive.require_present(at + kHeaderSize, size);
    // "/12" stands for a long name.
    const bool is_table = header[0] == '/' && !parse_number(header.substr(1, 1));
    if (!is_table) members.push_back({at + kHeaderSize, size});
    if (members.size() > limits::kImages) throw_damaged("it has more members than the limit");
    at += kHeaderSize + size;
  }
  return members;
}

}  // namespace archload::host
