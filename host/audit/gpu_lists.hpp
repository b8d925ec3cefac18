// Lists of GPUs as packagers already have them, for TORCH_CUDA_ARCH_LIST or CMake.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/target.hpp"

namespace archload::host::audit {

struct ListedGpu {
  std::optional<Arch> arch{};  // none: the CPU
  bool with_sass = false;      // "90-real"
  bool with_ptx = false;       // "9.0+PTX" or "90-virtual"
};

// "sm80,sm90a", "A100,RTX 5090", "8.0;9.0+PTX", "8.0 9.0" or "80-real;90". Throws
// ARCHLOAD_INVALID_ARGUMENT.
std::vector<ListedGpu> parse_gpu_list(std::string_view text);

}  // namespace archload::host::audit
