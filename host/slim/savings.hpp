// What slimming would save, without doing it.
#pragma once

#include <cstdint>

#include "audit/package.hpp"

namespace archload::host::slim {

// Bytes of the unpacked libraries. It reads no file, so a wheel's may be gone.
uint64_t savings_for(const audit::Package& package, Version gpu);

}  // namespace archload::host::slim
