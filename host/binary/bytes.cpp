#include "binary/bytes.hpp"

#include <fmt/core.h>

#include "binary/limits.hpp"

namespace archload::host {

std::string Bytes::string_at(uint64_t offset) const {
  std::string text;
  while (const char next = read<char>(offset + text.size())) {
    if (text.size() == limits::kStringBytes) throw_damaged("a name in it is too long");
    text += next;
  }
  return text;
}

uint64_t Bytes::skip_zeros(uint64_t at, uint64_t end) const {
  // Most runs are a few bytes of padding, and those that slimming leaves are megabytes.
  constexpr uint64_t kLargestStep = 64 << 10;
  for (uint64_t step = 8; at < end; step = std::min(step * 4, kLargestStep)) {
    const std::string chunk = read_text(at, std::min(step, end - at));
    if (!is_all_zeros(chunk)) return at + chunk.find_first_not_of('\0');
    at += chunk.size();
  }
  return end;
}

void Bytes::require_present(uint64_t offset, uint64_t count) const {
  if (count == 0 || holds(offset, count)) return;
  if (offset + count < offset) throw_damaged("a size in its headers overflows");
  throw BadFile(Flaw::kTruncated, fmt::format("is truncated: it has {} bytes of at least {}",
                                              size(), offset + count));
}

}  // namespace archload::host
