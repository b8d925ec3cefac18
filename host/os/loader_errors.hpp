// The system loader's refusals.
#pragma once

#include <stdexcept>
#include <string>

namespace archload::host::os {

// The refusals whose cause lies among a library's dependencies, and the rest.
enum class Refusal { kMissingFile, kMissingSymbol, kOther };

// what() is the loader's own words.
struct LoaderError : std::runtime_error {
  LoaderError(const std::string& words, const char* remedy)
      : std::runtime_error(words), reason(words), remedy(remedy) {}

  Refusal refusal = Refusal::kOther;
  std::string file;            // the one refused, which can be a dependency; empty if not said
  std::string reason;          // the words without the file
  std::string symbol;          // for kMissingSymbol, if said
  std::string symbol_version;  // if it has one
  std::string remedy;
};

// A C++ symbol as its source spells it. Any other stays as it is.
std::string demangled(const std::string& symbol);

}  // namespace archload::host::os
