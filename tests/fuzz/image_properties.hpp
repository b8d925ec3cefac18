// What must hold for any input to the PE reader, the kernel readers and the slimmer.
#pragma once

#include <string>
#include <string_view>

#include "binary/cubin_start.hpp"

namespace archload::test {

// Gives no more than it is asked for.
class StingyBytes final : public host::LeadingBytes {
 public:
  explicit StingyBytes(std::string_view all) : all_(all) {}
  std::string_view first(size_t count) override {
    given_ = std::max(given_, count);
    return all_.substr(0, given_);
  }
  size_t given() const { return given_; }

 private:
  std::string_view all_;
  size_t given_ = 0;
};

// Each returns whether the code under test got something out of the input.
bool check_pe(std::string_view file);
// The input is tried as a cubin, as PTX, as a kernel's name and as a section of containers.
bool check_cubin(std::string_view input);
// The first byte chooses the GPUs. The rest is tried as a library, and as each kind of section.
bool check_slim(std::string_view input);

// Sound inputs to start from.
std::string sample_containers();
std::string sample_dll();

}  // namespace archload::test
