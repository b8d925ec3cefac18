// Judging Windows libraries from their files, on any machine. They are never loaded.
#pragma once

#include <string>

#include "select/foreign.hpp"
#include "select/system.hpp"

namespace archload::host {

// NAME.dll or NAME.pyd, in any case.
bool is_windows_library_name(const std::string& file_name);

// The soname of the same library on Linux, "libcudart.so.12" for "cudart64_12.dll", if it is
// NVIDIA's or PyTorch's. Any other name stays as it is.
std::string linux_name_of(const std::string& import);

// Named and ranked as plain libraries are, with .dll or .pyd for .so.
class WindowsLibraries : public PlainLibraries {
 public:
  Strings files(const Demands& demands, const std::string& folder, const Strings& entries,
                Tier tier) const override;
  Judgement admit(const LibraryFacts& facts, const Candidate& candidate,
                  const Demands& demands) const override;
};

// Where Windows looks for an import is up to the program, so none is ever missing.
class WindowsMachine : public Bundle {
 public:
  LibraryFacts read(const std::string& path, Depth depth) const override;
};

}  // namespace archload::host
