// The oldest driver and glibc that a library runs with.
#pragma once

#include "audit/modules.hpp"

namespace archload::host::audit {

// For its own runtime, and for that of each library that it bundles. Zero if nothing tells.
Version least_driver_for_runtimes(const Library& library);

// For one GPU. Nothing if the library does not serve it, or does not tell.
std::optional<Version> least_driver_for(const Library& library, Version gpu);

// For the GPU that asks the least.
std::optional<Version> least_driver_of(const Library& library);

// With which every module serves some GPU.
std::optional<Version> least_driver_of(const std::vector<Module>& modules);

std::optional<Version> least_glibc(const Library& library);

}  // namespace archload::host::audit
