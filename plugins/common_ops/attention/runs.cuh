// A head as a team of lanes holds it, and the arithmetic on that.
#pragma once

#include "attention/heads.cuh"

namespace common_ops::gpu::heads {

// Which steps a kernel has.
template <class Element, bool kNormStep, bool kRotateStep, bool kStoreStep,
          class TableElement = float>
struct Steps {
  using T = Element;
  using Angle = TableElement;
  static constexpr bool kNorm = kNormStep;
  static constexpr bool kRotate = kRotateStep;
  static constexpr bool kStore = kStoreStep;
};

// A lane's two runs of one head.
template <class T>
struct Runs {
  Pack<T, kRun> of[2];

  __device__ void load(const T* address, uint32_t half, bool exists) {
    const T* second = pinned(address + half);
    if (exists) of[0].load(address);
    if (exists) of[1].load(second);
  }
  __device__ void load(const T* address, uint32_t half, CacheHint hint) {
    of[0].load(address, hint);
    of[1].load(address + half, hint);
  }
  __device__ void store(T* address, uint32_t half, bool exists) const {
    T* second = pinned(address + half);
    if (exists) of[0].store(address);
    if (exists) of[1].store(second);
  }
};

// A team is `lanes` lanes.
template <class T>
__device__ void normalize(Runs<T>& head, const Runs<T>& weight, uint32_t lanes, float inverse_width,
                          float eps) {
  float sums[2] = {};
#pragma unroll
  for (int j = 0; j < 2 * kRun; ++j) {
    const float value = head.of[j % 2][j / 2];
    sums[j % 2] = fmaf(value, value, sums[j % 2]);
  }
  const float squares = __fadd_rn(sums[0], sums[1]);
  // The usual size has no branch between its shuffles.
  const float factor = norm_factor(lanes == 16 ? lanes_sum(squares, 16) : lanes_sum(squares, lanes),
                                   inverse_width, eps);
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    float values[kRun];
#pragma unroll
    for (int j = 0; j < kRun; ++j) values[j] = normed(head.of[side][j], weight.of[side][j], factor);
    head.of[side] = Pack<T, kRun>::rounded(values);
  }
}

struct TableRow {
  const void* table;
  int32_t row_bytes;
  uint32_t position;
  CacheHint hint;

  template <class Angle>
  __device__ const Angle* at(uint32_t column) const {
    return stepped(pinned(static_cast<const Angle*>(table) + column), position, row_bytes);
  }
};

// Where a lane's first run starts in a head of two halves, and the pairs that rotate.
struct Columns {
  uint32_t first;
  uint32_t half;
  uint32_t pairs;
  bool neox;
};

// With a table of the heads' 16-bit dtype, each product is rounded to that.
template <class T, class Angle>
__device__ float2 turned_pair(float x, float y, float cos, float sin) {
  if constexpr (sizeof(Angle) == 2) return rotate<T>(x, y, cos, sin);
  return {turned(x, y, cos, -sin), turned(y, x, cos, sin)};
}

// NeoX style over a whole head, in which a pair has an element of each run.
template <class T, class Angle>
class TurnOfHalves {
 public:
  __device__ void load(const TableRow& row, const Columns& columns) {
    cos_.load(row.at<Angle>(columns.first), row.hint);
    sin_.load(row.at<Angle>(columns.first + columns.half), row.hint);
  }

  __device__ void operator()(Runs<T>& head, bool rotates) const {
    float out[2][kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const float2 pair = turned_pair<T, Angle>(head.of[0][i], head.of[1][i], cos_[i], sin_[i]);
      out[0][i] = pair.x;
      out[1][i] = pair.y;
    }
    if (rotates) head = {Pack<T, kRun>::rounded(out[0]), Pack<T, kRun>::rounded(out[1])};
  }

 private:
  Pack<Angle, kRun> cos_;
  Pack<Angle, kRun> sin_;
};

// Either style, over any whole runs at the start of a head. In NeoX style a run's partners are a
// run of another lane; otherwise they are its own neighbours. All lanes must take part.
template <class T, class Angle>
class AnyTurn {
 public:
  __device__ void load(const TableRow& row, const Columns& columns) {
    neox_ = columns.neox;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      Side& run = sides_[side];
      const uint32_t column = columns.first + side * columns.half;
      run.rotates = column < 2 * columns.pairs;
      run.is_second = column >= columns.pairs;
      const uint32_t partner = run.is_second ? column - columns.pairs : column + columns.pairs;
      run.partner_side = partner >= columns.half;
      run.partner_lane =
          (threadIdx.y * blockDim.x + (partner - run.partner_side * columns.half) / kRun) %
          kWarpSize;
      const Angle* cos = row.at<Angle>(!run.rotates ? 0
                                       : neox_      ? min(column, partner)
                                                    : column / 2);
#pragma unroll
      for (int i = 0; i < (kRun / 2); ++i) {
        if (i > 0 && !neox_) break;
        run.cos[i].load(cos + 2 * i, row.hint);
        run.sin[i].load(cos + 2 * i + columns.pairs, row.hint);
      }
    }
  }

  __device__ void operator()(Runs<T>& head, bool rotates) const {
    const Runs<T> before = head;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const Side& run = sides_[side];
      const Pack<T, kRun>& mine = before.of[side];
      float out[kRun];
      if (neox_) {
        Pack<T, kRun> partners;
#pragma unroll
        for (int i = 0; i < partners.kWords; ++i) {
          const uint32_t low = __shfl_sync(kWholeWarp, before.of[0].words.at[i], run.partner_lane);
          const uint32_t high = __shfl_sync(kWholeWarp, before.of[1].words.at[i], run.partner_lane);
          partners.words.at[i] = run.partner_side ? high : low;
        }
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          const float sin = run.sin[i / 2][i % 2];
          out[i] = turned_pair<T, Angle>(mine[i], partners[i], run.cos[i / 2][i % 2],
                                         run.is_second ? -sin : sin)
                       .x;
        }
      } else {
#pragma unroll
        for (int i = 0; i < kRun / 2; ++i) {
          const float2 pair =
              turned_pair<T, Angle>(mine[2 * i], mine[2 * i + 1], run.cos[0][i], run.sin[0][i]);
          out[2 * i] = pair.x;
          out[2 * i + 1] = pair.y;
        }
      }
      if (rotates && run.rotates) head.of[side] = Pack<T, kRun>::rounded(out);
    }
  }

 private:
  struct Side {
    Pack<Angle, 2> cos[kRun / 2];
    Pack<Angle, 2> sin[kRun / 2];
    uint32_t partner_lane;
    bool partner_side;
    bool rotates;
    bool is_second;  // of its pairs, in NeoX style
  };

  Side sides_[2];
  bool neox_;
};

}  // namespace common_ops::gpu::heads
