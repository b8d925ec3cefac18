#pragma once

#include "cpu/rows.hpp"
#include "quantization/problems.hpp"

namespace common_ops::cpu {

// Writes the codes and scales of one row, using up its values.
void quantize_groups(const GroupCoding& coding, RowIndex row, Values& values);

}  // namespace common_ops::cpu
