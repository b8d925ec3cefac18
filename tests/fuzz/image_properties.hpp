// What must hold for any input to the PE reader and the readers of device code.
#pragma once

#include <string>
#include <string_view>

namespace archload::test {

// Each returns whether the code under test got something out of the input.
bool check_pe(std::string_view file);
// The input is tried as a cubin, as PTX, as a kernel's name and as a section of containers.
bool check_cubin(std::string_view input);
// The input is tried as a file of each kind, and as data that may have images in it.
bool check_contents(std::string_view input);
// The input is compressed first, and also tried as it is.
bool check_tar(std::string_view input);

// Sound inputs to start from.
std::string sample_containers();
std::string sample_dll();

}  // namespace archload::test
