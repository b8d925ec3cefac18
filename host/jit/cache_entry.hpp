// One build in the cache: STEM.so, and the record STEM.inputs that vouches for it.
//
// A stem is NAME.TARGET.KEY.DIGEST. The key covers what is known before compiling, but for the
// compilers. The digest is the record's, and the record holds the library's, so damage to either
// file is seen, and a path never names two different libraries.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "jit/inputs.hpp"

namespace archload::host {

constexpr const char* kLibrarySuffix = ".so";
constexpr const char* kRecordSuffix = ".inputs";
constexpr const char* kLockSuffix = ".lock";

struct Record {
  std::string library_digest;
  std::string compilers_digest;
  std::string source;  // this and the next are only for listings
  std::string compiler;
  Inputs inputs;

  std::string text() const;
};

// Nothing if it is missing or damaged. `stem` is a path.
std::optional<Record> read_record(const std::string& stem);

// The name of a file that the cache made: a library, a record, a lock or a work folder.
struct CacheName {
  std::string plugin;
  std::string target;
  std::string build;    // NAME.TARGET.KEY
  std::string stem;     // empty for a lock or a work folder
  std::string owner{};  // the process tag of a work folder
};

// What the name of a work folder of this process starts with.
std::string work_prefix(const std::string& build_prefix);

// Nothing for any other name, so that a mistaken ARCHLOAD_CACHE never costs anyone a file.
std::optional<CacheName> parse_cache_name(const std::string& name);

}  // namespace archload::host
