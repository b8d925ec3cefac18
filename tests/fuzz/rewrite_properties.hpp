// What must hold for any input to slimming, to splitting and to the readers of packs.
#pragma once

#include <string>
#include <string_view>

namespace archload::test {

// The first byte has a bit for each of some GPUs. The rest is a library, or else containers.
bool check_slim(std::string_view input);

// A pack for the library of sample_pack(), whose checksum need not be right.
bool check_pack(std::string_view input);
std::string sample_pack();

}  // namespace archload::test
