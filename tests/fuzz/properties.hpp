// What must hold for any input to the readers. The fuzzers and the seeded tests share these.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "binary/images.hpp"

namespace archload::test {

class BrokenProperty : public std::logic_error {
  using std::logic_error::logic_error;
};

void require(bool holds, const char* property);
void check_device_code(const host::DeviceCode& code, uint64_t file_size);

// Each returns whether the reader got something out of the input.
bool check_elf(std::string_view file);
// The first byte is the number of wrappers, which follow; the rest is the .nv_fatbin section.
bool check_images(std::string_view input);
bool check_manifest(std::string_view section);

// Sound inputs to start from, taken from a plugin's file.
std::string images_seed(std::string_view plugin_file);
std::string manifest_seed(std::string_view plugin_file);

}  // namespace archload::test
