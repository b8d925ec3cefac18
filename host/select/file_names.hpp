// Which files of a folder are a plugin's, and in what order they are tried.
#pragma once

#include <string>

#include "base/text.hpp"

namespace archload::host {

// Of `entries`, the paths of NAME.so, libNAME.so, NAME.TAGS.so and libNAME.so.N, newest CUDA first.
Strings compiled_files(const std::string& name, const std::string& folder, const Strings& entries);

// Of `entries`, the paths of NAME.cu, NAME.cpp, and NAME/ if it holds such files.
Strings source_entries(const std::string& name, const std::string& folder, const Strings& entries);

// The .cu and .cpp files under a folder, sorted.
Strings source_files_under(const std::string& folder);

}  // namespace archload::host
