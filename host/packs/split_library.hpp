// A library whose device code `archload split` has moved into packs, and the files beside it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "binary/library_facts.hpp"
#include "filler/formats.h"

namespace archload::host::packs {

inline constexpr const char* kNoteSection = ".note.archload.split";
inline constexpr std::string_view kFolder = "archload.packs";

// Within the library's folder. `pack` is a name such as "sm90".
std::string pack_file(const std::string& library_name, const std::string& pack);
std::string filler_file(const std::string& library_name);

bool is_in_packs_folder(const std::string& path);

// The entry by which it needs its filler, or empty if it was not split.
std::string needed_filler(const Linkage& linkage);

constexpr size_t place_of(Version gpu) {
  return std::min<size_t>(gpu.major * 10 + gpu.minor, kCapabilities - 1);
}

// The indexes of a set of packs.
std::vector<int> members_of(uint32_t packs);

struct Split {
  SplitNote note{};
  std::vector<uint64_t> pointers{};  // their addresses, in the order of a pack's containers

  // Throws BadFile.
  static Split read(const Bytes& library);
  std::string bytes() const;

  // "pip install 'fancy-sm90==1.0'"
  std::string install_command(uint32_t packs, std::string_view options = "") const;
};

// As the filler reads it, but a part at a time. Throws BadFile, whose message follows its name.
std::vector<Container> read_pack(const Bytes& pack, const SplitNote& note, int index);

}  // namespace archload::host::packs
