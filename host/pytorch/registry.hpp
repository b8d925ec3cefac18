// The kernels that this process has put into PyTorch's dispatcher.
#pragma once

#include <memory>
#include <string>

#include "load/plugin.hpp"

namespace archload::host::pytorch {

// Defines each op's forms in NAMESPACE_kernels, for good. Doing so again with the same plugin
// changes nothing. A kernel that fails calls `note_failure` while its exception is in flight.
// Throws HostError.
void register_kernels(const std::shared_ptr<Plugin>& plugin, const std::string& name_space,
                      archload_status (*note_failure)());

}  // namespace archload::host::pytorch
