// What a library's name tells.
#pragma once

#include <string>

#include "select/file_names.hpp"

namespace archload::host::audit {

// The name that a search would find the file by: "ops" for ops.abi3.so and libops.so.1.
std::string module_name_of(const std::string& file_name);

}  // namespace archload::host::audit
