// Choosing and loading an ordinary Python extension module, which knows nothing of the plugin ABI.
#pragma once

#include <archload/types.h>

#include "select/report.hpp"
#include "select/request.hpp"

namespace archload::host {

// `request` has its Python fields set. The chosen file, if compiled, is loaded and left for Python
// to initialise. ARCHLOAD_DEVICE_ANY is every visible GPU. With `imported`, no other file can win
// and nothing is loaded.
Report load_python_module(Request request, archload_device device, const std::string& imported);

}  // namespace archload::host
