// The fillers that were built with this command.
#pragma once

#include <string>

namespace archload::host::splitting {

// The file for the library with that stamp. Empty if there is none for the processor.
std::string filler_for(const std::string& machine, std::string_view stamp);

}  // namespace archload::host::splitting
