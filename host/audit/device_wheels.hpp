// The wheels that `archload split` writes beside a host wheel, which are audited with it.
#pragma once

#include "audit/package.hpp"

namespace archload::host::audit {

// Takes them out of `paths`. Throws HostError for one whose host wheel is not there.
Strings take_device_wheels(Strings& paths);

// Those that are the host wheel's go into the folder that it was unpacked in.
void unpack_device_wheels(const std::string& host, const Strings& device_wheels,
                          const std::string& folder, const os::DeferredInterruption& interruption,
                          Wheel& wheel);

void check_packs(const Package& package, std::vector<Problem>& problems);

}  // namespace archload::host::audit
