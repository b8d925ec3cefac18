// store_cache. Its first kernel is the plainest of all, and the one to start a new kernel from:
// work out addresses, wait for the kernels before, load, store.
#include "attention/bounds.cuh"
#include "gpu/launch.cuh"
#include "gpu/pack.cuh"

namespace common_ops::gpu {
namespace {

constexpr int kBlock = 128;

// Pairs hold the key's value, then the value's. Elements of any dtype move as 32-bit words.
struct Arguments {
  IndicesFromEnd indices;
  RowsFromEnd sources[2];
  uint32_t widths[2];
  CacheHint index_hint;
  CacheHint source_hint;
  uint32_t slots;
  uint32_t skipped;
  float* caches[2];
  int32_t slot_bytes[2];
  Overlap overlap;
  int64_t wide_skipped;
};

constexpr int kWords = kPackSize<float>;

// A thread moves a pack of a token's key, and one of its value.
__global__ void store_kernel(const Arguments arguments) {
  const uint32_t column = (blockIdx.y * kBlock + threadIdx.x) * kWords;
  const uint32_t* index_at = arguments.indices.at(blockIdx.x);
  const bool prefetches = kWords == kPackSize<float> && arguments.overlap.should_prefetch();
  const float* sources[2];
  bool exists[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    sources[i] = arguments.sources[i].at<float>(blockIdx.x, column);
    exists[i] = column < arguments.widths[i];
    if (prefetches && exists[i]) gpu::prefetch(sources[i]);
  }
  if (prefetches && column == 0) gpu::prefetch(index_at);
  arguments.overlap.await_earlier_kernels();

  const uint2 slot = arguments.indices.load(index_at, arguments.index_hint);
  Pack<float, kWords> packs[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (exists[i]) packs[i].load(sources[i], arguments.source_hint);
  }
  const bool stored =
      IndicesFromEnd::is_below(slot, arguments.slots) && slot.x != arguments.skipped;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    float* target = stepped(pinned(arguments.caches[i] + column), slot.x, arguments.slot_bytes[i]);
    if (stored && exists[i]) packs[i].store(target);
  }
  if (!stored) check_slot(arguments.indices.value(slot), arguments.slots, arguments.wide_skipped);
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
    check_slot(slot, problem.caches.slots, problem.caches.skipped);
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
           rows_aligned(heads.tokens, bytes, each) && has_narrow_stride(heads.tokens, bytes);
  };
  const Caches& caches = problem.caches;
  const int64_t columns = max(problem.key.elements(), problem.value.elements()) / max(each, 1);
  const int64_t tokens = problem.shape.count;
  if (!is_packs(problem.key) || !is_packs(problem.value) || !is_packs(caches.key) ||
      !is_packs(caches.value) || !fits_narrow_index(tokens) || !fits_narrow_index(caches.slots) ||
      columns > kMostBlocksY * kBlock || !IndicesFromEnd::serves(caches.index_rows())) {
    return launch_kernel(any_store_kernel,
                         Grid{looping_blocks(problem.shape.count, launch), dim3(256)}, launch,
                         AnyArguments{Overlap(launch), problem});
  }
  const auto source = [&](const Heads& heads) { return RowsFromEnd(heads.tokens, tokens, bytes); };
  const auto width = [&](const Heads& heads) {
    return uint32_t(heads.elements() * bytes / sizeof(float));
  };
  const auto start = [](const Heads& heads) { return static_cast<float*>(heads.tokens.data); };
  const auto stride = [&](const Heads& heads) {
    return int32_t(heads.tokens.outer_stride * bytes);
  };
  launch_kernel(store_kernel, Grid{tokens, dim3(kBlock), 1, 0, unsigned(ceil_div(columns, kBlock))},
                launch,
                Arguments{{caches.index_rows(), tokens, caches.indices.dtype},
                          {source(problem.key), source(problem.value)},
                          {width(problem.key), width(problem.value)},
                          CacheHint::for_every_layer(tokens, launch),
                          CacheHint::for_last_use(2 * tokens * columns, launch),
                          uint32_t(caches.slots),
                          caches.narrow_skipped(),
                          {start(caches.key), start(caches.value)},
                          {stride(caches.key), stride(caches.value)},
                          Overlap(launch, tokens, 2 * columns),
                          caches.skipped});
}

}  // namespace common_ops::gpu
