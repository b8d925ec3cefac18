// Rotary embedding through the bulk copy engine of Hopper and later GPUs. Where half a head is not
// a whole number of packs, the portable kernel writes parts of sectors. This one moves a token's
// heads to shared memory and back in one piece, and rotates them there.
#include "attention/rotation.cuh"
#include "gpu/launch.cuh"

// On some GPUs from 10.0 on, a copy to the cluster's shared memory becomes a call into the driver,
// which reserves gigabytes for it. Only the toolkits that know those GPUs have the other form.
#if __CUDA_ARCH__ >= 1000
#define COMMON_OPS_OWN_SHARED "shared::cta"
#else
#define COMMON_OPS_OWN_SHARED "shared::cluster"
#endif

namespace common_ops::gpu {
namespace {

constexpr int kBlock = 256;
constexpr int kLeastTokenBytes = 2048;  // a block has to be worth its launch
constexpr int kMostTokenBytes = 32768;

struct Arguments {
  Divider<uint32_t> tokens;
  Overlap overlap;
  uint32_t query_bytes;
  uint32_t key_bytes;
  RotaryProblem problem;
};

// A thread rotates pair threadIdx.x of heads threadIdx.y, threadIdx.y + blockDim.y, ...
template <class T>
__global__ void bulk_rotary_kernel(const Arguments arguments) {
#if __CUDA_ARCH__ >= 900
  extern __shared__ uint4 stage[];
  __shared__ uint64_t arrival;
  const RotaryProblem& problem = arguments.problem;
  const auto token = arguments.tokens.split(blockIdx.x);
  const char* position_at = position_address(problem.rotation, token);
  const uint32_t barrier = __cvta_generic_to_shared(&arrival);
  const bool copies = threadIdx.x == 0 && threadIdx.y == 0;
  const auto for_query_and_key = [&](auto step) {
    const uint32_t start = __cvta_generic_to_shared(stage);
    const uint32_t query_bytes = arguments.query_bytes;
    if (query_bytes > 0) step(row_start<T>(problem.query.tokens, token), start, query_bytes);
    if (arguments.key_bytes == 0) return;
    step(row_start<T>(problem.key.tokens, token), start + query_bytes, arguments.key_bytes);
  };

  if (copies) {
    asm volatile(
        "mbarrier.init.shared.b64 [%0], 1; fence.proxy.async.shared::cta;"
        "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier),
        "r"(arguments.query_bytes + arguments.key_bytes)
        : "memory");
  }
  if (copies && arguments.overlap.should_prefetch()) {
    gpu::prefetch(position_at);
    for_query_and_key([](T* global, uint32_t, uint32_t bytes) {
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(bytes));
    });
  }
  __syncthreads();
  arguments.overlap.await_earlier_kernels();

  if (copies) {
    for_query_and_key([&](T* global, uint32_t shared, uint32_t bytes) {
      asm volatile("cp.async.bulk." COMMON_OPS_OWN_SHARED
                   ".global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                   :
                   : "r"(shared), "l"(global), "r"(bytes), "r"(barrier)
                   : "memory");
    });
  }
  const int64_t position = load_integer(position_at, problem.rotation.positions_dtype, 0);
  const bool cached = position >= 0 && position < problem.rotation.table_rows;
  const T* angles = row_start<T>(problem.rotation.table, {cached ? position : 0, 0}) + threadIdx.x;
  Pack<T, 1> cos;
  Pack<T, 1> sin;
  cos.load(angles);
  sin.load(angles + blockDim.x);
  asm volatile(
      "{.reg .pred full; again: mbarrier.try_wait.parity.shared.b64 full, [%0], 0; @!full bra "
      "again;}" ::"r"(barrier)
      : "memory");
  if (!cached) return check_position(position, problem.rotation.table_rows);

  const uint32_t heads = problem.query.count + problem.key.count;
  const uint32_t to_second = problem.rotation.neox ? blockDim.x : 1;
  T* first_head =
      reinterpret_cast<T*>(stage) + (problem.rotation.neox ? threadIdx.x : 2 * threadIdx.x);
#pragma unroll 2
  for (uint32_t head = threadIdx.y; head < heads; head += blockDim.y) {
    T* first = first_head + head * 2 * blockDim.x;
    Pack<T, 1> pair[2];
    pair[0].load(first);
    pair[1].load(first + to_second);
    rotate<T, 1, true>(pair, cos, sin);
    pair[0].store(first);
    pair[1].store(first + to_second);
  }
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();

  if (!copies) return;
  for_query_and_key([](T* global, uint32_t shared, uint32_t bytes) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                 :
                 : "l"(global), "r"(shared), "r"(bytes)
                 : "memory");
  });
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
#endif
}

}  // namespace

bool try_run_in_bulk(const RotaryProblem& problem, const Launch& launch) {
  if (!launch.device.has_hopper_features) return false;
  const int size = size_of(problem.dtype);
  const int64_t pairs = problem.rotation.pairs;
  const auto bytes_of = [&](const Heads& heads) { return heads.count * 2 * pairs * size; };
  const auto is_one_piece = [&](const Heads& heads) {
    return (heads.count <= 1 || heads.stride == 2 * pairs) && bytes_of(heads) % kPackBytes == 0 &&
           rows_aligned(heads.tokens, size, kPackBytes / size);
  };
  const int64_t bytes = bytes_of(problem.query) + bytes_of(problem.key);
  // The portable kernel is quicker with whole packs, and for a launch that is mostly latency.
  if (pairs * size % kPackBytes == 0 || problem.shape.count < launch.tuning().multiprocessors * 4) {
    return false;
  }
  if (pairs > kBlock || bytes < kLeastTokenBytes || bytes > kMostTokenBytes ||
      !is_one_piece(problem.query) || !is_one_piece(problem.key) ||
      !fits_narrow_index(problem.shape.count)) {
    return false;
  }
  with_element_type(problem.dtype, [&](auto element) {
    const Grid grid{problem.shape.count, dim3(pairs, kBlock / pairs), 1, static_cast<int>(bytes)};
    launch_kernel(bulk_rotary_kernel<decltype(element)>, grid, launch,
                  Arguments{Divider<uint32_t>(problem.shape.inner_count),
                            Overlap(launch, grid.blocks, bytes / (2 * kPackBytes)),
                            static_cast<uint32_t>(bytes_of(problem.query)),
                            static_cast<uint32_t>(bytes_of(problem.key)), problem});
  });
  return true;
}

}  // namespace common_ops::gpu
