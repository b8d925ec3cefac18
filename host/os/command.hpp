// Asking another program.
#pragma once

#include <array>
#include <cstdio>
#include <memory>
#include <string>

namespace archload::host::os {

// What a shell command prints. It must hold no text from users or files.
inline std::string output_of(const char* command) {
  // NOLINTNEXTLINE(bugprone-command-processor)
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe(popen(command, "r"), pclose);
  std::string output;
  for (std::array<char, 4096> line{}; pipe && std::fgets(line.data(), line.size(), pipe.get());) {
    output += line.data();
  }
  return output;
}

}  // namespace archload::host::os
