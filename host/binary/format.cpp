#include "binary/format.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "binary/bytes.hpp"

namespace archload::host {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kElfMagic = "\177ELF";
constexpr std::string_view kPeMagic = "MZ";

std::string first_bytes(const Bytes& bytes, uint64_t count) {
  return bytes.read_text(0, std::min(bytes.size(), count));
}

const char* library_of(Format format) {
  return format == Format::kPe ? "a Windows DLL" : "a Linux shared library";
}

std::string describe_other_format(std::string_view start, Format expected) {
  constexpr std::pair<std::string_view, const char*> kFormats[] = {
      {kElfMagic, "a Linux binary"},          {kPeMagic, "a Windows binary"},
      {"\xcf\xfa\xed\xfe", "a macOS binary"}, {"\xca\xfe\xba\xbe", "a macOS binary"},
      {"!<arch>", "a static archive"},        {"PK\3\4", "a zip archive"},
      {"\x1f\x8b", "a gzip archive"},         {"\0\0\0\0"sv, "a file that starts with zeros"}};
  if (start.empty()) return "is empty";
  for (const auto& [magic, format] : kFormats) {
    if (start.starts_with(magic)) return fmt::format("is {}, not {}", format, library_of(expected));
  }
  const bool text = std::all_of(start.begin(), start.end(), [](unsigned char c) {
    return c >= 0x20 || c == '\n' || c == '\r' || c == '\t';
  });
  if (text) return "is text, not a shared library";
  return expected == Format::kPe ? "is not a Windows DLL" : "is not an ELF shared library";
}

}  // namespace

Format format_of(const Bytes& bytes) {
  const std::string start = first_bytes(bytes, kElfMagic.size());
  if (start.starts_with(kPeMagic) || start == kPeMagic.substr(0, 1)) return Format::kPe;
  return !start.empty() && kElfMagic.starts_with(start) ? Format::kElf : Format::kOther;
}

Format format_by_name(std::string_view file_name) {
  const size_t numbered = file_name.rfind(".so.");
  if (file_name.ends_with(".so") ||
      (numbered != std::string::npos && !parse_dotted(file_name.substr(numbered + 4)).empty())) {
    return Format::kElf;
  }
  const std::string suffix =
      lowercase(file_name.substr(std::min(file_name.rfind('.'), file_name.size())));
  return suffix == ".dll" || suffix == ".pyd" ? Format::kPe : Format::kOther;
}

std::string folded(std::string_view name, Format format) {
  return format == Format::kPe ? lowercase(name) : std::string(name);
}

bool same_library_name(std::string_view first, std::string_view second) {
  return first == second ||
         (first.size() == second.size() && format_by_name(first) == Format::kPe &&
          lowercase(first) == lowercase(second));
}

void throw_other_format(const Bytes& bytes, Format expected) {
  const std::string start = first_bytes(bytes, 64);
  if (start.starts_with("version https://git-lfs")) {
    throw BadFile(Flaw::kLfsPointer,
                  fmt::format("is a Git LFS pointer, not {}", library_of(expected)));
  }
  throw BadFile(Flaw::kOtherFormat, describe_other_format(start, expected));
}

}  // namespace archload::host
