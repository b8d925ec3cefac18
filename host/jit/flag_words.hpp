// Flags as people write them: one to a string, or several, as on a command line.
#pragma once

#include "base/text.hpp"

namespace archload::host {

// Splits "-DW -DV=5" and "-include pre.h" as a shell would, and leaves a flag whose value merely
// holds spaces, such as "-DTYPE=unsigned int". Throws BuildError for a quote that is not closed.
Strings flag_words(const Strings& flags);

// The words of a response file, as in "@options". Throws BuildError.
Strings words_in_response_file(const std::string& path);

}  // namespace archload::host
