// A row of logits as the threads of `sample` read it.
#pragma once

#include "gpu/launch.cuh"
#include "gpu/pack.cuh"
#include "sampling/problems.hpp"
#include "sampling/team.cuh"

namespace common_ops::gpu {

// Packs are dealt to the threads in turn, and a thread reads a batch of them at a time. Packs are
// aligned, so the first and the last may reach past the row. What lies there reads as -inf, as
// do masked tokens.
template <class T>
class Logits {
 public:
  static constexpr int kSize = kPackSize<T>;
  static constexpr int kPacks = 4;

  struct Batch {
    Pack<T> packs[kPacks];
    uint32_t first_column;  // wraps around before the row's start
    uint32_t pack_columns;  // from one pack to the next

    // Calls `visit(logit, column)` by rising column.
    template <class Visit>
    __device__ void for_each(Visit visit) const {
#pragma unroll
      for (int i = 0; i < kPacks; ++i) {
#pragma unroll
        for (int j = 0; j < kSize; ++j) visit(packs[i][j], first_column + i * pack_columns + j);
      }
    }

    // The same, from `floor` up, with one copy of a long `visit` for each place in a pack.
    template <class Visit>
    __device__ void for_each_from(float floor, Visit visit) {
      uint32_t wanted = 0;
#pragma unroll
      for (int i = 0; i < kPacks; ++i) wanted |= uint32_t{largest(i) >= floor} << i;
#pragma unroll 1
      for (; wanted != 0; wanted &= wanted - 1) {
        const int i = __ffs(wanted) - 1;
        Pack<T> pack = packs[0];
#pragma unroll
        for (int other = 1; other < kPacks; ++other) {
          if (i == other) pack = packs[other];
        }
#pragma unroll
        for (int j = 0; j < kSize; ++j) {
          if (pack[j] >= floor) visit(pack[j], first_column + i * pack_columns + j);
        }
      }
    }

    // Of the element that for_each visits in this turn.
    __device__ uint32_t column(uint32_t turn) const {
      return first_column + turn / kSize * pack_columns + turn % kSize;
    }

    // Ignores NaN.
    __device__ float largest(int pack) const {
      float largest = packs[pack][0];
#pragma unroll
      for (int j = 1; j < kSize; ++j) largest = fmaxf(largest, packs[pack][j]);
      return largest;
    }
    __device__ float largest() const {
      return fmaxf(fmaxf(fmaxf(largest(0), largest(1)), fmaxf(largest(2), largest(3))), -INFINITY);
    }
  };

  __device__ Logits(const SampleProblem& problem, RowIndex row, const Team& team)
      : width_(problem.shape.width), minus_infinity_(minus_infinity_bits(problem.dtype)) {
    const T* start = row_start<T>(problem.logits, row);
    skew_ = reinterpret_cast<uintptr_t>(start) % kPackBytes / sizeof(T);
    origin_ = pinned(start - skew_);
    mask_ = problem.bitmask.data != nullptr ? row_start<uint32_t>(problem.bitmask, row) : nullptr;
    whole_limit_ = width_ >= kSize ? width_ - kSize + 1 : 0;
    if (sizeof(T) == 2) minus_infinity_ *= 0x10001;
    first_ = (cluster::rank() * Team::kBlock + threadIdx.x) * kSize;
    step_ = team.size() * Team::kBlock * kSize;
    batches_ = (width_ + skew_ + kPacks * step_ - 1) >> (__ffs(kPacks * step_) - 1);
  }

  __device__ uint32_t batches() const { return batches_; }

  __device__ void prefetch(uint32_t batch) const {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const uint32_t place = first_ + (batch * kPacks + i) * step_;
      if (is_whole(place)) variant::prefetch(origin_ + place);
    }
  }

  __device__ float at(uint32_t column) const { return load_float(origin_ + skew_ + column); }

  // Calls `visit(batch, number)` for each batch, while the next one loads.
  template <class Visit>
  __device__ void for_each_batch(Batch started_first, Visit visit) const {
    Batch next = started_first;
#pragma unroll 1
    for (uint32_t number = 0; number < batches_; ++number) {
      const Batch batch = finish(next);
      if (number + 1 < batches_) next = start(number + 1);
      visit(batch, number);
    }
  }

  __device__ Batch read(uint32_t number) const { return finish(start(number)); }

  // Begins to load a batch's whole packs.
  __device__ Batch start(uint32_t number) const {
    const uint32_t start = first_ + number * kPacks * step_;
    Batch batch;
    batch.first_column = start - skew_;
    batch.pack_columns = step_;
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
#pragma unroll
      for (uint32_t& word : batch.packs[i].words.at) word = minus_infinity_;
      if (is_whole(start + i * step_)) batch.packs[i].load(origin_ + start + i * step_);
    }
    return batch;
  }

 private:
  __device__ Batch finish(Batch batch) const {
    if (mask_ == nullptr && (skew_ | width_ % kSize) == 0) return batch;
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const uint32_t place = batch.first_column + skew_ + i * step_;
      const bool is_end = !is_whole(place) && place < width_ + skew_;
      if (is_end)
        batch.packs[i] = read_end(origin_ + skew_, place - skew_, width_, mask_, minus_infinity_);
      if (mask_ != nullptr && is_whole(place)) apply_mask(batch.packs[i], place - skew_);
    }
    return batch;
  }

  __device__ bool is_whole(uint32_t place) const { return place - skew_ < whole_limit_; }

  __device__ void apply_mask(Pack<T>& pack, uint32_t column) const {
    const uint32_t allowed =
        __funnelshift_r(mask_[column / 32], mask_[(column + kSize - 1) / 32], column);
#pragma unroll
    for (int j = 0; j < kSize; ++j) {
      const uint32_t field = sizeof(T) == 4 ? ~0U : 0xffffU << (16 * (j % 2));
      uint32_t& word = pack.words.at[j / pack.kPerWord];
      if ((allowed >> j & 1) == 0) word = (word & ~field) | (minus_infinity_ & field);
    }
  }

  static __device__ __noinline__ Pack<T> read_end(const T* row, uint32_t first, uint32_t width,
                                                  const uint32_t* mask, uint32_t minus_infinity) {
    Pack<T> pack;
#pragma unroll
    for (int j = 0; j < kSize; ++j) {
      const uint32_t column = first + j;
      Pack<T, 1> element;
      element.words.at[0] = minus_infinity >> (sizeof(T) == 2 ? 16 : 0);
      if (column < width && (mask == nullptr || (mask[column / 32] >> column % 32 & 1) != 0)) {
        element.load(row + column);
      }
      pack.words.at[j / pack.kPerWord] |= element.words.at[0] << (16 * (j % pack.kPerWord));
    }
    return pack;
  }

  const T* origin_;  // the pack boundary at or before the row's start
  const uint32_t* mask_;
  uint32_t width_;
  uint32_t minus_infinity_;
  uint32_t skew_;
  uint32_t whole_limit_;  // the first column from which a pack would reach past the end
  uint32_t first_;
  uint32_t step_;
  uint32_t batches_;
};

}  // namespace common_ops::gpu
