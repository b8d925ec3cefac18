// The device code of any file: a library, a program, an archive, or code by itself.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "binary/bytes.hpp"
#include "binary/library_facts.hpp"

namespace archload::host {

enum class FileKind { kLibrary, kProgram, kObject, kArchive, kCubin, kFatbin, kPtx };

constexpr const char* file_kind_name(FileKind kind) {
  constexpr const char* kNames[] = {"library", "program", "object", "archive",
                                    "cubin",   "fatbin",  "ptx"};
  return kNames[static_cast<int>(kind)];
}

// A file that is device code and nothing else.
constexpr bool is_loose(FileKind kind) { return kind >= FileKind::kCubin; }

struct Contents {
  FileKind kind = FileKind::kLibrary;
  LibraryFacts facts{};  // as a loader has them; the code of an archive or a loose file is here too
  std::vector<Container> embedded{};
  // All that a GPU needs of the file: that code and the embedded, by what the cubins say.
  DeviceCode code{};
};

// Whether a file may hold device code, by its name, or else by its first kStartBytes.
enum class Chance { kNone, kByItsStart, kByItsName };
Chance chance_of_device_code(std::string_view file_name);
inline constexpr size_t kStartBytes = 8;
bool starts_like_binary(std::string_view start);

// Cubins are unpacked only where that can change the answer for one of `gpus`. What cannot be read
// has a defect.
Contents read_contents(const Bytes& bytes, std::string_view file_name,
                       const std::vector<Version>& gpus);
Contents read_contents(const std::string& path, const std::vector<Version>& gpus);

}  // namespace archload::host
