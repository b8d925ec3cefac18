// Everything that can be known of a library without running it.
#pragma once

#include <optional>
#include <string>

#include "base/verdict.hpp"
#include "binary/images.hpp"
#include "binary/linkage.hpp"
#include "binary/manifest.hpp"

namespace archload::host {

class Bytes;

struct LibraryFacts {
  std::optional<Judgement> defect;  // why it cannot be read at all
  std::string machine;              // nothing more is read of a 32-bit or big-endian file
  Linkage linkage;
  DeviceCode code;
  std::optional<Manifest> manifest;
  std::string manifest_problem;  // set when there is a manifest that makes no sense

  // Whether it is a sound library for the processor that this code runs on.
  bool loadable_here() const;
};

// kLinkage reads only what the system loader does.
enum class Depth { kLinkage, kEverything };

LibraryFacts read_library(const Bytes& bytes, Depth depth = Depth::kEverything);
LibraryFacts read_library(const std::string& path, Depth depth = Depth::kEverything);

// For a file that someone named: throws HostError if it has a defect.
LibraryFacts inspect_library(const std::string& path);

// Empty if the file cannot be read.
std::vector<DynamicSymbol> read_dynamic_symbols(const std::string& path);

std::string native_machine_name();

}  // namespace archload::host
