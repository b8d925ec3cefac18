// What a library's name tells.
#pragma once

#include <string>

namespace archload::host::audit {

// NAME.so or NAME.so.1.2
bool is_library_name(const std::string& file_name);

// The name that a search would find the file by: "ops" for ops.abi3.so and libops.so.1.
std::string module_name_of(const std::string& file_name);

// Without the hash that bundling adds: "libcudart.so.12" for "libcudart-0a1b2c3d.so.12".
std::string original_soname(const std::string& soname);

}  // namespace archload::host::audit
