// Choosing files that know nothing of the plugin ABI. ARCHLOAD_DEVICE_ANY is every visible GPU.
#pragma once

#include <archload/types.h>

#include "select/foreign.hpp"

namespace archload::host {

// The chosen file, if compiled, is loaded and left for Python to initialise. Nothing is loaded when
// the interpreter has imported a file already.
Report load_python_module(const Request& request, archload_device device,
                          const Interpreter& python);

// The CUDA libraries that the chosen file needs are loaded, so that anyone's dlopen of it works.
Report find_plain_library(const Request& request, archload_device device,
                          std::optional<Version> cuda);

}  // namespace archload::host
