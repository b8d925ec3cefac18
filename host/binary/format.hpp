// What kind of file something is, by its first bytes.
#pragma once

#include <string>
#include <string_view>

#include "os/system.hpp"

namespace archload::host {

class Bytes;

enum class Format { kOther, kElf, kPe };

constexpr const char* format_name(Format format) {
  constexpr const char* kNames[] = {"unknown", "ELF", "PE"};
  return kNames[static_cast<int>(format)];
}

inline constexpr Format kNativeFormat = os::by_system(Format::kElf, Format::kPe);

constexpr const char* system_name(Format format) {
  return format == Format::kPe ? "Windows" : "Linux";
}

// By its name alone: NAME.so or NAME.so.1.2, or else NAME.dll or NAME.pyd in any case.
Format format_by_name(std::string_view file_name);

// As the system of that format compares names: Windows ignores their case.
std::string folded(std::string_view name, Format format);
bool same_library_name(std::string_view first, std::string_view second);

// Why a file cannot be read as a library.
enum class Flaw { kUnreadable, kOtherFormat, kLfsPointer, kTruncated, kDamaged };

// A file that ends inside ELF's magic number counts as ELF.
Format format_of(const Bytes& bytes);

// Throws BadFile, saying what the file is instead of a library of the expected format.
[[noreturn]] void throw_other_format(const Bytes& bytes, Format expected);

}  // namespace archload::host
