// A row of logits as the threads of `sample` read it.
#pragma once

#include "gpu/launch.cuh"
#include "gpu/pack.cuh"
#include "sampling/problems.hpp"

namespace common_ops::gpu::sampling {

constexpr int kBlockBits = 9;
constexpr int kBlock = 1 << kBlockBits;

struct NoHint {};

struct LogitRows {
  Rows logits;
  Rows bitmask;
  uint32_t width;
  uint32_t whole_limit;     // the first column from which a pack would reach past the end
  uint32_t minus_infinity;  // in every element of a word

  explicit LogitRows(const SampleProblem& problem)
      : logits(problem.logits),
        bitmask(problem.bitmask),
        width(problem.shape.width),
        whole_limit(max(problem.shape.width - kPackBytes / size_of(problem.dtype) + 1, int64_t{0})),
        minus_infinity(minus_infinity_bits(problem.dtype) *
                       (size_of(problem.dtype) == 2 ? 0x10001 : 1)) {}

  // Whole packs and no mask.
  static bool are_plain(const SampleProblem& problem) {
    const int bytes = size_of(problem.dtype);
    return problem.bitmask.data == nullptr && problem.shape.width * bytes % kPackBytes == 0 &&
           rows_aligned(problem.logits, bytes, kPackBytes / bytes);
  }
};

// Packs are dealt to the threads in turn, and a thread reads a batch of them at a time. Packs are
// aligned, so the first and the last may reach past the row. What lies there reads as -inf, as
// do masked tokens. kPlain promises that there is neither.
template <class T, bool kPlain = false, class Hint = NoHint>
class Logits {
 public:
  using Element = T;
  static constexpr int kSize = kPackSize<T>;
  static constexpr int kPacks = 4;
  static constexpr bool kIsPlain = kPlain;

  struct Batch {
    Pack<T> packs[kPacks];
    uint32_t first_column;  // wraps around before the row's start
    uint32_t pack_columns;  // from one pack to the next
    float tops[kPacks];     // each pack's largest logit but for NaN, once it has arrived

    // Calls `visit(logit, column)` by rising column.
    template <class Visit>
    __device__ void for_each(Visit visit) const {
#pragma unroll
      for (int i = 0; i < kPacks; ++i) {
#pragma unroll
        for (int j = 0; j < kSize; ++j) visit(packs[i][j], first_column + i * pack_columns + j);
      }
    }

    // The same for the packs that have a logit from `floor` up.
    template <class Visit>
    __device__ void for_each_near(float floor, Visit visit) const {
#pragma unroll
      for (int i = 0; i < kPacks; ++i) {
        if (!(tops[i] >= floor)) continue;
#pragma unroll
        for (int j = 0; j < kSize; ++j) visit(packs[i][j], first_column + i * pack_columns + j);
      }
    }

    __device__ float largest() const {
      float top = -INFINITY;
#pragma unroll
      for (int i = 0; i < kPacks; ++i) top = fmaxf(top, tops[i]);
      return top;
    }
  };

  // For the block of this rank among the `blocks` that share the row.
  __device__ Logits(const LogitRows& rows, int64_t row, uint32_t rank, uint32_t blocks,
                    uint32_t thread_bits = kBlockBits, Hint hint = {})
      : width_(rows.width),
        minus_infinity_(rows.minus_infinity),
        whole_limit_(rows.whole_limit),
        blocks_(blocks),
        hint_(hint) {
    const T* start = row_start<T>(rows.logits, {row, 0});
    skew_ = kPlain ? 0 : reinterpret_cast<uintptr_t>(start) % kPackBytes / sizeof(T);
    origin_ = pinned(start - skew_);
    mask_ = kPlain || rows.bitmask.data == nullptr ? nullptr
                                                   : row_start<uint32_t>(rows.bitmask, {row, 0});
    first_ = first_place(rank, threadIdx.x);
    step_ = (kSize << thread_bits) * blocks;
    batches_ = ((max(width_ + skew_, 1U) - 1) / (kPacks * kSize) >> thread_bits) / blocks + 1;
  }

  __device__ uint32_t batches() const { return batches_; }

  __device__ void prefetch(uint32_t number) const {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const uint32_t place = first_ + (number * kPacks + i) * step_;
      if (is_whole(place)) gpu::prefetch(origin_ + place);
    }
  }

  // Calls `visit(batch, number)` for each batch. The next one waits in registers, or in the L2
  // cache for a caller that has none to spare.
  template <bool kHasRegisters, class Visit>
  __device__ void for_each_batch(Batch batch, Visit visit) const {
#pragma unroll 1
    for (uint32_t number = 0; number < batches_; ++number) {
      const bool has_next = number + 1 < batches_;
      Batch next;
      if (has_next && kHasRegisters) next = start(number + 1);
      if (has_next && !kHasRegisters) prefetch(number + 1);
      visit(finish(batch), number);
      if (!kHasRegisters && !has_next) return;
      batch = kHasRegisters ? next : start(number + 1);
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
    for (int i = 0; i < kPacks; ++i) batch.packs[i] = start_pack(start + i * step_);
    return batch;
  }

  // Of the pack that a thread of any block reads in this turn.
  __device__ uint32_t first_column(uint32_t rank, uint32_t thread, uint32_t turn) const {
    return first_place(rank, thread) + turn * step_ - skew_;
  }
  __device__ uint32_t first_column_in_warp(uint32_t lane, uint32_t turn) const {
    return first_ + (lane - threadIdx.x % kWarpSize) * kSize + turn * step_ - skew_;
  }
  __device__ Pack<T> read_pack(uint32_t first_column) const {
    const Pack<T> pack = start_pack(first_column + skew_);
    return is_plain() ? pack : finish_pack(pack, first_column + skew_);
  }

 private:
  // Warps of each block in turn, so that a run of likely tokens is spread over the blocks.
  __device__ uint32_t first_place(uint32_t rank, uint32_t thread) const {
    return ((thread / kWarpSize * blocks_ + rank) * kWarpSize + thread % kWarpSize) * kSize;
  }

  __device__ Pack<T> start_pack(uint32_t place) const {
    Pack<T> pack;
#pragma unroll
    for (uint32_t& word : pack.words.at) word = minus_infinity_;
    if (is_whole(place)) load(pack, origin_ + place);
    return pack;
  }

  __device__ void load(Pack<T>& pack, const T* address) const {
    if constexpr (std::is_same_v<Hint, NoHint>)
      pack.load(address);
    else
      pack.load(address, hint_);
  }

  __device__ bool is_plain() const {
    return kPlain || (mask_ == nullptr && (skew_ | width_ % kSize) == 0);
  }

  __device__ Pack<T> finish_pack(Pack<T> pack, uint32_t place) const {
    if (!is_whole(place) && place < width_ + skew_)
      return read_end(origin_ + skew_, place - skew_, width_, mask_, minus_infinity_);
    if (mask_ != nullptr && is_whole(place)) apply_mask(pack, place - skew_);
    return pack;
  }

  __device__ Batch finish(Batch batch) const {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      Pack<T>& pack = batch.packs[i];
      if (!is_plain()) pack = finish_pack(pack, batch.first_column + skew_ + i * step_);
      batch.tops[i] = pack[0];
#pragma unroll
      for (int j = 1; j < kSize; ++j) batch.tops[i] = fmaxf(batch.tops[i], pack[j]);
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
  uint32_t whole_limit_;
  uint32_t blocks_;
  Hint hint_;
  uint32_t skew_;
  uint32_t first_;
  uint32_t step_;
  uint32_t batches_;
};

}  // namespace common_ops::gpu::sampling
