// GPUs and drivers by the names that people know them by.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/target.hpp"

namespace archload::host {

// A capability such as "sm90a" or "9.0", or a product such as "H100" or "GeForce RTX 5090".
std::optional<Arch> find_gpu(std::string_view text);

// These throw ARCHLOAD_INVALID_ARGUMENT for a spelling that they don't know.
[[noreturn]] void refuse_gpu(std::string_view text);
Version parse_cuda_version(std::string_view text);
// The newest CUDA that a driver runs. It is given as that, or by its own number: "570.124".
Version parse_driver(std::string_view text);
// An empty `driver` is new enough.
Target simulated_target(std::string_view gpu, std::string_view driver);

// The first driver for a CUDA version: "580 (CUDA 13.0)".
std::string driver_name(Version cuda);

}  // namespace archload::host
