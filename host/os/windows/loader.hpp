// Where Windows looks for a DLL, when it is told to leave out the working directory and PATH.
#pragma once

#include "os/loader.hpp"

namespace archload::host::os {

std::string system32_folder();

// Those that the program has added, as with Python's os.add_dll_directory.
Strings added_library_folders();

}  // namespace archload::host::os
