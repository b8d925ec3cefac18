// What the kernels do about a position or a slot past its table. A negative one is padding.
#pragma once

#include "attention/problems.hpp"
#include "gpu/indices.cuh"

namespace common_ops::gpu {

__device__ inline void check_position(int64_t position, int64_t table_rows) {
  stop_if(position >= table_rows, "each of 'positions' is below the rows of 'cos_sin_cache'");
}

__device__ inline void check_slot(int64_t slot, int64_t slots, int64_t skipped) {
  stop_if(slot >= slots && slot != skipped, "each of 'indices' is below the slots of 'k_cache'");
}

}  // namespace common_ops::gpu
