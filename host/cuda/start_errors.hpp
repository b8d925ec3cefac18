// Why CUDA does not start, and what to do about it.
#pragma once

#include <string>

namespace archload::host {

inline constexpr const char* kVisibleDevices = "CUDA_VISIBLE_DEVICES";

// The cause and its remedy, for an error of cuInit or of the first questions after it.
std::string explain_start_error(int error);

}  // namespace archload::host
