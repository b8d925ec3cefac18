#include "binary/format.hpp"

#include <fmt/core.h>

#include "binary/bytes.hpp"

namespace archload::host {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kElfMagic = "\177ELF";
constexpr std::string_view kPeMagic = "MZ";

std::string first_bytes(const Bytes& bytes, uint64_t count) {
  return bytes.read_text(0, std::min(bytes.size(), count));
}

std::string describe_other_format(std::string_view start) {
  constexpr std::pair<std::string_view, const char*> kFormats[] = {
      {kPeMagic, "a Windows binary"},
      {"\xcf\xfa\xed\xfe", "a macOS binary"},
      {"\xca\xfe\xba\xbe", "a macOS binary"},
      {"!<arch>", "a static archive"},
      {"PK\3\4", "a zip archive"},
      {"\x1f\x8b", "a gzip archive"},
      {"\0\0\0\0"sv, "a file that starts with zeros"}};
  if (start.empty()) return "is empty";
  for (const auto& [magic, format] : kFormats) {
    if (start.starts_with(magic)) return fmt::format("is {}, not a Linux shared library", format);
  }
  const bool text = std::all_of(start.begin(), start.end(), [](unsigned char c) {
    return c >= 0x20 || c == '\n' || c == '\r' || c == '\t';
  });
  return text ? "is text, not a shared library" : "is not an ELF shared library";
}

}  // namespace

Format format_of(const Bytes& bytes) {
  const std::string start = first_bytes(bytes, kElfMagic.size());
  if (start.starts_with(kPeMagic)) return Format::kPe;
  return !start.empty() && kElfMagic.starts_with(start) ? Format::kElf : Format::kOther;
}

void throw_other_format(const Bytes& bytes) {
  const std::string start = first_bytes(bytes, 64);
  if (start.starts_with("version https://git-lfs")) {
    throw BadFile(Flaw::kLfsPointer, "is a Git LFS pointer, not a Linux shared library");
  }
  throw BadFile(Flaw::kOtherFormat, describe_other_format(start));
}

}  // namespace archload::host
