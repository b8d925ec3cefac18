// Mixtures of experts: routing tokens, sorting them by expert, and summing the results.
#pragma once

#include "base/devices.hpp"
#include "base/numbers.hpp"

namespace common_ops {

constexpr int kMostExpertGroups = 1024;

struct RouterProblem {
  Dtype dtype{};
  RowShape shape;  // the width is the number of experts
  Rows weights;
  Rows ids;
  Rows logits;
  Vector bias;
  int k = 0;  // without the shared experts
  int shared_experts = 0;
  int groups = 1;
  int kept_groups = 1;
  float softcap = 0;
  float factor = 1;
  float shared_weight = 1;
  bool sigmoid = false;
  bool renormalize = false;
  bool nan_first = false;  // a NaN then spoils its row, instead of ranking last
};

constexpr int kMostBuckets = 3000;  // each needs room in a block's shared memory

struct AlignProblem {
  RowShape shape{1};  // one row: with no ids, there is still a total to write
  Rows ids;
  Dtype ids_dtype{};
  int least_id = -1;  // those below it are padding
  int id_count = 0;
  int row_width = 1;
  int buckets = 0;
  int block_size = 0;
  int32_t* sorted = nullptr;
  int slots = 0;  // of `sorted`, as far as they may be written
  int32_t* block_experts = nullptr;
  int32_t* total = nullptr;
  bool pad = false;

  COMMON_OPS_INLINE bool is_dense() const {
    return row_width == id_count || ids.outer_stride == row_width;
  }
  COMMON_OPS_INLINE int64_t place_of(int entry) const {
    return is_dense() ? entry : entry / row_width * ids.outer_stride + entry % row_width;
  }
};

struct SumProblem {
  Dtype dtype{};
  RowShape shape;
  Rows out;
  Rows input;
  int64_t terms = 0;
  int64_t term_stride = 0;
  float factor = 1;
};

namespace cpu {
void run(const RouterProblem& problem, ThisThread);
void run(const AlignProblem& problem, ThisThread);
void run(const SumProblem& problem, ThisThread);
}  // namespace cpu

namespace gpu {
void run(const RouterProblem& problem, const Launch& launch);
void run(const AlignProblem& problem, const Launch& launch);
void run(const SumProblem& problem, const Launch& launch);
}  // namespace gpu

}  // namespace common_ops
