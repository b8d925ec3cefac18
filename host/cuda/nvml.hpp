// Asking NVML about the GPUs, which leaves CUDA uninitialised.
#pragma once

#include <vector>

#include "cuda/devices.hpp"

namespace archload::host {

// Every GPU, if CUDA is sure to see the same in some order: they are all alike, none uses MIG, and
// the driver's library is the kernel module's own. Empty on any doubt. Asked once.
std::vector<Gpu> identical_gpus_from_nvml();

}  // namespace archload::host
