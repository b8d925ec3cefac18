// What the start of a cubin tells, so that its code need not be unpacked.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/target.hpp"
#include "binary/kernels.hpp"

namespace archload::host {

// Content that costs more the further it is read.
class LeadingBytes {
 public:
  virtual ~LeadingBytes() = default;
  // At least `count` bytes, unless these are all. Valid until the next call.
  virtual std::string_view first(size_t count) = 0;
};

// What read_cubin_kernels gives. Nothing if the layout is unfamiliar, or if only a kernel's code
// can tell whether it is empty. Throws BadFile.
std::optional<std::vector<Kernel>> read_leading_kernels(LeadingBytes& cubin);

// That of the PTX from which a cubin was compiled, if it says so. Throws BadFile.
std::optional<Version> read_source_capability(LeadingBytes& cubin);

}  // namespace archload::host
