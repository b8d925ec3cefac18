// One libFuzzer target for each reader, chosen by FUZZ_CHECK.
#include <cstdint>

#include "fuzz/image_properties.hpp"
#include "fuzz/properties.hpp"
#include "fuzz/rewrite_properties.hpp"

#ifndef FUZZ_CHECK
#define FUZZ_CHECK check_elf
#endif

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  archload::test::FUZZ_CHECK({reinterpret_cast<const char*>(data), size});
  return 0;
}
