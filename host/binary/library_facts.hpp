// Everything that can be known of a library without running it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/verdict.hpp"
#include "binary/format.hpp"
#include "binary/images.hpp"
#include "binary/linkage.hpp"
#include "declarations/manifest.hpp"

namespace archload::host {

class Bytes;

struct LibraryFacts {
  std::optional<Judgement> defect;  // why it cannot be read at all
  std::string machine;              // nothing more is read of a 32-bit or big-endian file
  Linkage linkage;
  DeviceCode code;
  std::optional<Manifest> manifest;
  std::string manifest_problem;  // set when there is a manifest that makes no sense
  Format format = Format::kOther;
  bool is_object_file = false;  // not linked yet
  bool is_signed = false;
  std::optional<Flaw> flaw;  // the kind of `defect`

  // Whether it is a sound library for the processor that this code runs on.
  bool loadable_here() const;
  // What patchelf or strip did to a file that can still be read, if it is of no use for that.
  std::optional<Judgement> damage_from_editing() const;
};

// kLinkage reads only what the system loader does.
enum class Depth { kLinkage, kEverything };

// To whoever means to load a file, another system's format is a defect.
LibraryFacts read_library(const Bytes& bytes, Depth depth = Depth::kEverything,
                          Format expected = kNativeFormat);
LibraryFacts read_library(const std::string& path, Depth depth = Depth::kEverything,
                          Format expected = kNativeFormat);

// Of either format. `likeliest` is for saying what a file of neither should have been.
LibraryFacts read_any_library(const Bytes& bytes, Format likeliest = kNativeFormat);
LibraryFacts read_any_library(const std::string& path);

// For a file of any format that someone named: throws HostError if it has a defect.
LibraryFacts inspect_library(const std::string& path);

// For what lies beyond the facts. Null for a 32-bit or big-endian file. Throws BadFile.
std::unique_ptr<ObjectFile> open_object_file(const Bytes& bytes);

// Empty if the file cannot be read.
std::vector<DynamicSymbol> read_dynamic_symbols(const std::string& path);

// What a Windows library takes by name from one of those that it needs. ELF does not say.
Strings read_imports(const std::string& path, std::string_view library);

std::string native_machine_name();

}  // namespace archload::host
