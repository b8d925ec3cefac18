// store_cache. Its first kernel is the plainest of all, and the one to start a new kernel from:
// work out addresses, wait for the kernels before, load, store.
#include "attention/problems.hpp"
#include "gpu/launch.cuh"
#include "gpu/pack.cuh"

namespace common_ops::gpu {
namespace {

constexpr int kBlock = 128;

// Pairs hold the key's value, then the value's. Strides and widths count packs.
struct Arguments {
  const uint4* sources[2];
  int32_t strides[2];
  uint32_t widths[2];
  Indices indices;
  Overlap overlap;
  uint32_t slots;
  uint4* caches[2];
  int32_t cache_strides[2];
  uint32_t skipped;
};

// A thread moves one pack of a token's key, and one of its value.
__global__ void store_kernel(const Arguments arguments) {
  const int32_t token = block_from_end();
  const uint32_t column = blockIdx.y * kBlock + threadIdx.x;
  const uint32_t* index_at = arguments.indices.at(token);
  const uint4* sources[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    sources[i] = arguments.sources[i] + int64_t{token} * arguments.strides[i] + column;
    if (arguments.overlap.should_prefetch() && column < arguments.widths[i])
      variant::prefetch(sources[i]);
  }
  if (arguments.overlap.should_prefetch() && column == 0) variant::prefetch(index_at);
  arguments.overlap.await_earlier_kernels();

  const uint32_t slot = arguments.indices.load(index_at);
  uint4 packs[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (column < arguments.widths[i]) packs[i] = load_now(sources[i]);
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    uint4* cache = arguments.caches[i] + int64_t{int32_t(slot)} * arguments.cache_strides[i];
    if (slot < arguments.slots && slot != arguments.skipped && column < arguments.widths[i])
      cache[column] = packs[i];
  }
}

struct AnyArguments {
  Overlap overlap;
  StoreProblem problem;
};

__device__ void copy_token(const Heads& from, int64_t token, const Heads& to, int64_t slot,
                           int bytes) {
  const char* source =
      static_cast<char*>(from.tokens.data) + token * from.tokens.outer_stride * bytes;
  char* target = static_cast<char*>(to.tokens.data) + slot * to.tokens.outer_stride * bytes;
  for (int64_t i = threadIdx.x; i < from.elements(); i += blockDim.x) {
    memcpy(target + to.offset(i) * bytes, source + from.offset(i) * bytes, bytes);
  }
}

// Serves any layout, a block to a token.
__global__ void any_store_kernel(const AnyArguments arguments) {
  const StoreProblem& problem = arguments.problem;
  arguments.overlap.await_earlier_kernels();
  for (int64_t token = blockIdx.x; token < problem.shape.count; token += gridDim.x) {
    const int64_t slot = integer_of(problem.caches.indices, token);
    if (!problem.caches.takes(slot)) continue;
    copy_token(problem.key, token, problem.caches.key, slot, problem.element_bytes);
    copy_token(problem.value, token, problem.caches.value, slot, problem.element_bytes);
  }
}

}  // namespace

void run(const StoreProblem& problem, const Launch& launch) {
  const int bytes = problem.element_bytes;
  const int each = kPackBytes % bytes == 0 ? kPackBytes / bytes : 0;
  const auto is_packs = [&](const Heads& heads) {
    return each > 0 && heads.is_dense() && heads.elements() % each == 0 &&
           rows_aligned(heads.tokens, bytes, each) && has_narrow_stride(heads.tokens);
  };
  const Caches& caches = problem.caches;
  const int64_t columns = max(problem.key.elements(), problem.value.elements()) / max(each, 1);
  const int64_t tokens = problem.shape.count;
  if (!is_packs(problem.key) || !is_packs(problem.value) || !is_packs(caches.key) ||
      !is_packs(caches.value) || !fits_narrow_index(tokens) || !fits_narrow_index(caches.slots) ||
      columns > kMostBlocksY * kBlock || (tokens > 1 && caches.indices.stride != 1)) {
    return launch_kernel(any_store_kernel,
                         Grid{looping_blocks(problem.shape.count, launch), dim3(256)}, launch,
                         AnyArguments{Overlap(launch, 1), problem});
  }
  const auto packs = [](const Heads& heads) { return static_cast<uint4*>(heads.tokens.data); };
  const auto stride = [&](const Heads& heads) { return int32_t(heads.tokens.outer_stride / each); };
  launch_kernel(
      store_kernel, Grid{tokens, dim3(kBlock), 1, 0, unsigned(ceil_div(columns, kBlock))}, launch,
      Arguments{
          {packs(problem.key), packs(problem.value)},
          {stride(problem.key), stride(problem.value)},
          {uint32_t(problem.key.elements() / each), uint32_t(problem.value.elements() / each)},
          Indices(caches.indices.data, caches.indices.dtype),
          Overlap(launch, columns),
          uint32_t(caches.slots),
          {packs(caches.key), packs(caches.value)},
          {stride(caches.key), stride(caches.value)},
          caches.narrow_skipped()});
}

}  // namespace common_ops::gpu
