#pragma once

#include "base/checks.hpp"
#include "quantization/problems.hpp"

namespace common_ops {

// Checks the outputs for `width` codes from each row of `input`. The caller maps their rows.
GroupCoding describe_coding(const Tensor& codes, const Tensor& scales, const Tensor& input,
                            int64_t width, int64_t group_size, bool power_of_two);

}  // namespace common_ops
