// What a library asks of the dynamic loader, and what it offers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/text.hpp"

namespace archload::host {

class ElfFile;

struct VersionNeed {
  std::string library;  // "libc.so.6"
  std::string version;  // "GLIBC_2.34"

  bool operator==(const VersionNeed&) const = default;
};

struct Linkage {
  bool is_shared_library = false;  // not a program or an object file
  std::string soname;
  Strings needed;
  Strings rpath;  // empty when there is a RUNPATH, as the loader then ignores it
  Strings runpath;
  std::vector<VersionNeed> version_needs;  // without weak ones
  Strings versions_defined;
  bool executable_stack = false;  // glibc 2.41 and later refuse to dlopen such a library
  uint64_t largest_page = uint64_t{1} << 16;  // with which its segments can be mapped, up to this

  // What others' needs are matched with. Windows goes by the file's name, whatever it declares.
  std::string name_when_loaded(const std::string& file_name) const;

  bool operator==(const Linkage&) const = default;
};

Linkage read_linkage(const ElfFile& elf);

struct DynamicSymbol {
  std::string name;
  bool defined = false;
  bool weak = false;
  bool unique = false;  // STB_GNU_UNIQUE: one copy in a process, even under RTLD_LOCAL
};

std::vector<DynamicSymbol> read_dynamic_symbols(const ElfFile& elf);

// The highest of the versions that are `prefix` and a number, without the prefix; empty if none.
std::string newest_version(const Strings& versions, std::string_view prefix);
std::string newest_needed(const Linkage& linkage, std::string_view prefix);

}  // namespace archload::host
