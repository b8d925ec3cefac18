// What a file's name tells, and which files of a folder are a plugin's.
#pragma once

#include <optional>
#include <string>

#include "base/text.hpp"
#include "base/version.hpp"
#include "binary/format.hpp"

namespace archload::host {

// "cu12", "cuda12x", or with the minor as PyTorch writes it: "cu128".
std::optional<Version> cuda_of_tag(std::string_view tag);

// One of a library's alternative builds: libfoo_cuda128.so, libfoo_cpu.so or foo.cu13.abi3.so.
struct BuildName {
  std::string stem;  // "libfoo" or "foo"
  std::optional<Version> cuda{};
  bool cpu = false;
};
BuildName read_build_name(const std::string& file_name);

// Of `entries`, the paths of NAME.so, libNAME.so, NAME.TAGS.so and libNAME.so.N, newest CUDA first.
// For Windows, the first three with .dll or .pyd, in any case.
Strings compiled_files(const std::string& name, const std::string& folder, const Strings& entries,
                       Format format = kNativeFormat);

// Of `entries`, the paths of NAME.cu, NAME.cpp, and NAME/ if it holds such files.
Strings source_entries(const std::string& name, const std::string& folder, const Strings& entries);

// The .cu and .cpp files under a folder, sorted.
Strings source_files_under(const std::string& folder);

}  // namespace archload::host
