// The steps of heads.cuh for any layout: a warp takes a head through them in turn.
#include "attention/heads.cuh"

namespace common_ops::gpu::heads {
namespace {

struct Arguments {
  Overlap overlap;
  float inverse_width;
  HeadsProblem problem;
};

__device__ void norm_head(const Arguments& arguments, void* head, const Vector& weight) {
  const HeadsProblem& problem = arguments.problem;
  const int64_t width = problem.shape.width;
  const int64_t half = (width + 1) / 2;
  float sums[2] = {};
  for (int64_t start = threadIdx.x * kRun; start < half; start += kWarpSize * kRun) {
    for (int64_t i = start; i < min(start + kRun, half); ++i) {
      const float x = load_float(head, problem.dtype, i);
      const float y = half + i < width ? load_float(head, problem.dtype, half + i) : 0;
      sums[0] = fmaf(x, x, sums[0]);
      sums[1] = fmaf(y, y, sums[1]);
    }
  }
  const float squares = __fadd_rn(sums[0], sums[1]);
  const float factor =
      norm_factor(lanes_sum(squares, kWarpSize), arguments.inverse_width, problem.eps);
  for (int64_t i = threadIdx.x; i < width; i += kWarpSize) {
    store_float(head, problem.dtype, i,
                normed(load_float(head, problem.dtype, i), load_float(weight, i), factor));
  }
}

__device__ void rotate_head(const HeadsProblem& problem, void* head, int64_t position) {
  const Rotation& rotation = problem.rotation;
  check_position(position, rotation.table_rows);
  if (!is_within(position, rotation.table_rows)) return;
  const float* angles = row_start<float>(rotation.table, {position, 0});
  for (int64_t i = threadIdx.x; i < rotation.pairs; i += kWarpSize) {
    const int64_t first = rotation.neox ? i : 2 * i;
    const int64_t second = rotation.neox ? i + rotation.pairs : 2 * i + 1;
    const float x = load_float(head, problem.dtype, first);
    const float y = load_float(head, problem.dtype, second);
    const float sin = angles[rotation.pairs + i];
    store_float(head, problem.dtype, first, turned(x, y, angles[i], -sin));
    store_float(head, problem.dtype, second, turned(y, x, angles[i], sin));
  }
}

__global__ void any_heads_kernel(const __grid_constant__ Arguments arguments) {
  const HeadsProblem& problem = arguments.problem;
  const int bytes = size_of(problem.dtype);
  const int64_t changed = problem.query.count + problem.key.count;
  const int64_t per_token = changed + problem.value.count;
  arguments.overlap.await_earlier_kernels();
  for (int64_t number = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
       number < problem.shape.count * per_token; number += int64_t{gridDim.x} * blockDim.y) {
    const RowIndex token = index_of(problem.shape, number / per_token);
    int64_t index = number % per_token;
    const bool is_query = index < problem.query.count;
    const bool is_value = index >= changed;
    index -= is_query ? 0 : is_value ? changed : problem.query.count;
    const Heads& heads = is_query ? problem.query : is_value ? problem.value : problem.key;
    char* head = static_cast<char*>(heads.tokens.data) +
                 (offset_of(heads.tokens, token) + index * heads.stride) * bytes;
    if (!is_value && problem.query_weight.data != nullptr) {
      norm_head(arguments, head, is_query ? problem.query_weight : problem.key_weight);
    }
    __syncwarp();
    if (!is_value && problem.rotation.pairs > 0) {
      rotate_head(problem, head, problem.rotation.position(token));
    }
    __syncwarp();
    const int64_t slot = integer_of(problem.caches.indices, token.outer);
    if (problem.caches.slots > 0) check_slot(slot, problem.caches.slots, problem.caches.skipped);
    if (is_query || !problem.caches.takes(slot)) continue;
    const Heads& cache = is_value ? problem.caches.value : problem.caches.key;
    char* row = static_cast<char*>(cache.tokens.data) + slot * cache.tokens.outer_stride * bytes;
    for (int64_t i = threadIdx.x; i < heads.width; i += kWarpSize) {
      memcpy(row + cache.offset(index * heads.width + i) * bytes, head + i * bytes, bytes);
    }
  }
}

}  // namespace

void run_in_warps(const HeadsProblem& problem, const Launch& launch) {
  constexpr int kWarps = 8;
  const int64_t heads =
      problem.shape.count * (problem.query.count + problem.key.count + problem.value.count);
  launch_kernel(any_heads_kernel,
                Grid{looping_blocks(ceil_div(heads, kWarps), launch), dim3(kWarpSize, kWarps)},
                launch, Arguments{Overlap(launch), 1.0F / problem.shape.width, problem});
}

}  // namespace common_ops::gpu::heads
