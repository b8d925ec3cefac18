// Choosing one file for a process whose GPUs may differ.
#pragma once

#include <vector>

#include "cuda/devices.hpp"
#include "select/selection.hpp"

namespace archload::host {

// For ARCHLOAD_DEVICE_ANY, one for each kind of visible GPU in CUDA's order, or else the CPU.
std::vector<Target> targets_of(archload_device device, Ask ask);

// A file for all of them if there is one. Otherwise earlier targets go before later ones, and the
// report has a note for each that is left out.
Report select_for_most(const Request& request, Kind& kind, const System& system,
                       const std::vector<Target>& targets, Mode mode);

}  // namespace archload::host
