// Taking the device code and the libraries out of a .conda package.
#pragma once

#include "audit/wheel.hpp"

namespace archload::host::audit {

bool is_conda_package(const std::string& path);

// As unpack_wheel. Links become aliases, so that none is ever followed. Throws HostError.
Wheel unpack_conda_package(const std::string& path, const std::string& folder,
                           const os::DeferredInterruption& interruption);

}  // namespace archload::host::audit
