// What kind of file something is, by its first bytes.
#pragma once

namespace archload::host {

class Bytes;

enum class Format { kOther, kElf, kPe };

constexpr const char* format_name(Format format) {
  constexpr const char* kNames[] = {"unknown", "ELF", "PE"};
  return kNames[static_cast<int>(format)];
}

// Why a file cannot be read as a library.
enum class Flaw { kUnreadable, kOtherFormat, kLfsPointer, kTruncated, kDamaged };

// A file that ends inside ELF's magic number counts as ELF.
Format format_of(const Bytes& bytes);

// Throws BadFile, saying what the file is instead of a Linux library.
[[noreturn]] void throw_other_format(const Bytes& bytes);

}  // namespace archload::host
