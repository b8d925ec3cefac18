// The commands that the Python package carries out.
#pragma once

#include <string>

#include "base/text.hpp"

namespace archload::host::cli {

// Replaces this process by `python -m MODULE ARGUMENTS`, with the Python that ARCHLOAD_PYTHON names
// or else python3. Throws HostError if that cannot be done.
[[noreturn]] void run_python(const std::string& module, const Strings& arguments);

}  // namespace archload::host::cli
