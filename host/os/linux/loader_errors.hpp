// glibc's words are read here, and nowhere else.
#pragma once

#include "os/loader_errors.hpp"

namespace archload::host::os {

LoaderError read_refusal(const std::string& words);

}  // namespace archload::host::os
