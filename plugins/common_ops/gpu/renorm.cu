// Top-k and top-p renormalisation by radix selection. A cluster holds a row in shared memory and
// finds the smallest entry to keep, a digit of its bits at a time, starting with the exponent.
// Entries that share an exponent add up exactly as integers, so the order of the atomic additions
// does not matter and the cut is the one that float64 arithmetic makes.
#include "cluster.cuh"
#include "launch.cuh"
#include "pack.cuh"
#include "warp.cuh"

namespace common_ops::gpu {
namespace {

constexpr int kBins = 256;
constexpr int kBinsPerLane = kBins / kWarpSize;
constexpr int kMantissaBits = 23;
constexpr int kCopies = variant::kRenormCopies;
constexpr int kMaxCluster = 16;
constexpr int kLowBits = 24;
constexpr double kLeastLimit = 1e-300;

struct Arguments {
  RenormProblem problem;
  int64_t slice_width;  // a multiple of 4
  bool staged;          // whether a slice fits in shared memory
  unsigned early_blocks;
};

// The entries whose bits are `floor` or more, and what they weigh.
struct Cut {
  double above;   // the weight of the bins over the one that starts at `floor`
  double weight;  // with that bin
  uint32_t floor;
  bool final;
};

struct Shared {
  // This block's histogram. Exponents crowd into a few bins, so lanes spread over several copies.
  uint32_t counters[kBins][kCopies];
  uint32_t carries[kBins];
  // The cluster's, for odd and even digits, in two parts that 32-bit atomics cannot overflow.
  uint32_t low[2][kBins];
  uint32_t high[2][kBins];
  float warp_sums[kMaxBlock / kWarpSize];
  float block_sums[kMaxCluster];
  Cut cut;
};

// One block's part of a row, as fp32 bits in fours. A thread always visits the same fours.
class Slice {
 public:
  __device__ Slice(const Arguments& arguments, RowIndex row, uint4* stage)
      : problem_(arguments.problem), stage_(arguments.staged ? stage : nullptr) {
    const int64_t start = cluster::rank() * arguments.slice_width;
    width_ = max(int64_t{0}, min(arguments.slice_width, problem_.shape.width - start));
    source_ = static_cast<const char*>(problem_.probs.data) +
              (offset_of(problem_.probs, row) + start) * size_of(problem_.dtype);
    out_ = row_start<float>(problem_.out, row) + start;
  }

  __device__ void prefetch() const {
    const uint32_t per_sector = 32 / size_of(problem_.dtype);
    for (uint32_t i = threadIdx.x; i < width_ / per_sector; i += blockDim.x) {
      variant::prefetch(source_ + 32 * size_t{i});
    }
  }

  __device__ void stage() const {
#if __CUDA_ARCH__ >= 900
    if (stage_ == nullptr) return;
    uint32_t four = threadIdx.x;
    if (problem_.dtype == Dtype::kFloat32 && is_aligned(source_)) {
      for (; four < width_ / 4; four += blockDim.x) {
        const uint32_t target = __cvta_generic_to_shared(stage_ + four);
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                     :
                     : "r"(target), "l"(source_ + sizeof(uint4) * four)
                     : "memory");
      }
    }
    for (; 4 * four < width_; four += blockDim.x) stage_[four] = read(four);
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  }

  template <class Visit>
  __device__ void for_each_four(Visit visit) const {
    const auto from = [&](uint4 bits, uint32_t four) {
      const uint32_t entries[4] = {bits.x, bits.y, bits.z, bits.w};
      visit(entries, four);
    };
    if (stage_ != nullptr) {
#pragma unroll 2
      for (uint32_t i = threadIdx.x; 4 * i < width_; i += blockDim.x) from(stage_[i], i);
    } else {
#pragma unroll 1
      for (uint32_t i = threadIdx.x; 4 * i < width_; i += blockDim.x) from(read(i), i);
    }
  }

  __device__ void write(uint32_t four, const float (&values)[4]) const {
    if (is_aligned(out_) && four < width_ / 4) {
      Pack<float>::rounded(values).store(out_ + 4 * four);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (4 * four + i < width_) out_[4 * four + i] = values[i];
      }
    }
  }

 private:
  static __device__ bool is_aligned(const void* address) {
    return reinterpret_cast<uintptr_t>(address) % kPackBytes == 0;
  }

  // Zeros past the end.
  __device__ uint4 read(uint32_t four) const {
    const auto all = [&](Dtype dtype) {
      const auto at = [&](uint32_t i) {
        return i < width_ ? __float_as_uint(load_float(source_, dtype, i)) : 0;
      };
      return uint4{at(4 * four), at(4 * four + 1), at(4 * four + 2), at(4 * four + 3)};
    };
    if (problem_.dtype == Dtype::kFloat32) return all(Dtype::kFloat32);
    return problem_.dtype == Dtype::kFloat16 ? all(Dtype::kFloat16) : all(Dtype::kBfloat16);
  }

  const RenormProblem& problem_;
  uint4* stage_;
  const char* source_;
  float* out_;
  uint32_t width_;
};

// A positive float is significand(bits) * unit(bits).
__device__ uint32_t significand(uint32_t bits) {
  constexpr uint32_t kImplicit = 1U << kMantissaBits;
  return bits < kImplicit ? bits : (bits & (kImplicit - 1)) | kImplicit;
}
__device__ double unit(uint32_t bits) {
  const int exponent = static_cast<int>(max(bits >> kMantissaBits, 1U)) - 127 - kMantissaBits;
  return __hiloint2double((exponent + 1023) << 20, 0);
}

// The bins of one digit: bin b holds the entries from floor + (b << shift), up to `span` in all.
struct Digit {
  uint32_t floor;
  uint32_t span;
  int shift;
};

template <bool kByMass>
__device__ void count_digit(const Slice& slice, Digit digit, int copy, Shared& shared) {
  // Zeros, negative entries and non-finite ones fall outside this range.
  const uint32_t least = max(digit.floor, 1U);
  const uint32_t span = digit.floor + digit.span - least;
  slice.for_each_four([&](const uint32_t (&entries)[4], uint32_t) {
    uint32_t before[4] = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (entries[i] - least >= span) continue;
      uint32_t* counter = &shared.counters[(entries[i] - digit.floor) >> digit.shift][copy];
      if (kByMass) before[i] = atomicAdd(counter, significand(entries[i]));
      if (!kByMass) atomicAdd(counter, 1);
    }
    // Only a counter that was nearly full can have wrapped.
    if (max(max(before[0], before[1]), max(before[2], before[3])) < 0xff000000U) return;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (before[i] + significand(entries[i]) >= before[i]) continue;
      atomicAdd(&shared.carries[(entries[i] - digit.floor) >> digit.shift], 1);
    }
  });
}

// Moves this block's histogram into every block's copy of the cluster's.
__device__ void share_histogram(Shared& shared, int parity) {
  if (threadIdx.x >= kBins) return;
  const int bin = threadIdx.x;
  uint64_t total = uint64_t{shared.carries[bin]} << 32;
  shared.carries[bin] = 0;
#pragma unroll
  for (int i = 0; i < kCopies; ++i) {
    uint32_t& counter = shared.counters[bin][(i + bin * kCopies / kWarpSize) % kCopies];
    total += counter;
    counter = 0;
  }
  const uint32_t low = total % (1U << kLowBits);
  const uint32_t high = total >> kLowBits;
  if (total == 0) return;
  for (unsigned i = 0; i < cluster::size(); ++i) {
    const unsigned block = i ^ cluster::rank();
    cluster::add(block, &shared.low[parity][bin], low);
    if (high != 0) cluster::add(block, &shared.high[parity][bin], high);
  }
}

// One warp finds the lowest bin that holds an entry with less than `limit` above it, and empties
// the cluster's histogram.
template <bool kByMass>
__device__ void choose_bin(Shared& shared, int parity, Digit digit, double above, double limit) {
  const int top_bin = kBins - 1 - threadIdx.x * kBinsPerLane;
  const auto floor_of = [&](int i) { return digit.floor + (uint32_t(top_bin - i) << digit.shift); };
  double weights[kBinsPerLane];
  double through = 0;
#pragma unroll
  for (int i = 0; i < kBinsPerLane; ++i) {
    uint32_t& low = shared.low[parity][top_bin - i];
    uint32_t& high = shared.high[parity][top_bin - i];
    const auto total = static_cast<double>((uint64_t{high} << kLowBits) + low);
    low = high = 0;
    weights[i] = kByMass ? total * unit(floor_of(i)) : total;
    through += weights[i];
  }
#pragma unroll
  for (int step = 1; step < kWarpSize; step *= 2) {
    const double earlier = __shfl_up_sync(kWholeWarp, through, step);
    if (threadIdx.x >= step) through += earlier;
  }
  const double earlier_lanes = __shfl_up_sync(kWholeWarp, through, 1);
  if (threadIdx.x > 0) above += earlier_lanes;

  Cut cut{0, 0, 0, true};  // stays so only in a row of zeros
  bool found = false;
#pragma unroll
  for (int i = 0; i < kBinsPerLane; ++i) {
    if (weights[i] > 0 && above < limit) {
      cut = {above, above + weights[i], floor_of(i), false};
      found = true;
    }
    above += weights[i];
  }
  if (threadIdx.x != warp_max(found ? threadIdx.x : 0)) return;
  // Later digits cannot move the cut if even the bin's lightest possible entry would stay.
  const double lightest = kByMass ? significand(cut.floor) * unit(cut.floor) : 1;
  cut.final = cut.final || digit.shift == 0 || cut.weight - lightest < limit;
  shared.cut = cut;
}

template <bool kByMass>
__device__ Cut find_cut(const Slice& slice, double limit, Shared& shared) {
  Digit digit{0, kInfinityBits, kMantissaBits};
  double above = 0;
#pragma unroll 1
  for (int parity = 0;; parity ^= 1) {
    count_digit<kByMass>(slice, digit, threadIdx.x % kCopies, shared);
    __syncthreads();
    share_histogram(shared, parity);
    cluster::sync();
    if (threadIdx.x < kWarpSize) choose_bin<kByMass>(shared, parity, digit, above, limit);
    __syncthreads();
    const Cut cut = shared.cut;
    if (cut.final) return cut;
    digit = {cut.floor, 1U << digit.shift, max(digit.shift - 8, 0)};
    above = cut.above;
  }
}

__device__ float kept_value(uint32_t bits, uint32_t floor) {
  return __uint_as_float(bits - floor < kInfinityBits - floor ? bits : 0);
}

__device__ float kept_sum(const Slice& slice, uint32_t floor, Shared& shared) {
  float sum = 0;
  slice.for_each_four([&](const uint32_t (&entries)[4], uint32_t) {
    sum += (kept_value(entries[0], floor) + kept_value(entries[1], floor)) +
           (kept_value(entries[2], floor) + kept_value(entries[3], floor));
  });
  const int lane = threadIdx.x % kWarpSize;
  sum = warp_sum(sum);
  if (lane == 0) shared.warp_sums[threadIdx.x / kWarpSize] = sum;
  __syncthreads();
  if (threadIdx.x < kWarpSize) {
    sum = warp_sum(lane < blockDim.x / kWarpSize ? shared.warp_sums[lane] : 0);
    if (lane < cluster::size()) cluster::store(lane, &shared.block_sums[cluster::rank()], sum);
  }
  cluster::sync();
  return warp_sum(lane < cluster::size() ? shared.block_sums[lane] : 0);
}

// Above zero, so that the largest entry always stays.
__device__ double limit_of(const RenormProblem& problem, RowIndex row) {
  const int64_t offset = offset_of(problem.limits, row);
  const void* limits = problem.limits.data;
  double limit = problem.limit;
  if (limits != nullptr) {
    const Dtype dtype = problem.limits_dtype;
    limit = dtype == Dtype::kInt32   ? double(static_cast<const int32_t*>(limits)[offset])
            : dtype == Dtype::kInt64 ? double(static_cast<const int64_t*>(limits)[offset])
                                     : double(load_float(limits, dtype, offset));
  }
  return limit > kLeastLimit ? limit : kLeastLimit;
}

template <bool kByMass>
__global__ void __launch_bounds__(kMaxBlock) renorm_kernel(const Arguments arguments) {
  __shared__ Shared shared;
  extern __shared__ uint4 stage[];
  const RowIndex row{blockIdx.x / cluster::size(), 0};
  const Slice slice(arguments, row, stage);
  if (blockIdx.x < arguments.early_blocks) slice.prefetch();
  for (int i = threadIdx.x; i < sizeof(Shared) / sizeof(uint32_t); i += blockDim.x) {
    reinterpret_cast<uint32_t*>(&shared)[i] = 0;
  }
  cluster::arrive();
  await_earlier_kernels();
  const double limit = limit_of(arguments.problem, row);
  slice.stage();
  cluster::wait();

  const Cut cut = find_cut<kByMass>(slice, limit, shared);
  const float sum = kByMass ? static_cast<float>(cut.weight) : kept_sum(slice, cut.floor, shared);
  const float factor = sum > 0 ? __frcp_rn(sum) : 0;
  slice.for_each_four([&](const uint32_t (&entries)[4], uint32_t four) {
    float values[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] = kept_value(entries[i], cut.floor) * factor;
    slice.write(four, values);
  });
}

int stage_capacity(const Device& device) {
  return device.has_hopper_features ? device.shared_bytes_per_block - int{sizeof(Shared)} - 16 : 0;
}

}  // namespace

// The only kernels that need readying, so they also tell which image the driver picked.
const char* prepare(Device& device) {
  int index = 0;
  cudaFuncAttributes image{};
  cudaGetDevice(&index);
  cudaDeviceGetAttribute(&device.multiprocessors, cudaDevAttrMultiProcessorCount, index);
  cudaDeviceGetAttribute(&device.shared_bytes_per_block, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                         index);
  cudaFuncGetAttributes(&image, renorm_kernel<false>);
  device.has_hopper_features = image.ptxVersion >= 90;
  for (const auto kernel : {renorm_kernel<false>, renorm_kernel<true>}) {
    if (!device.has_hopper_features) break;
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                         stage_capacity(device));
    if (variant::kMaxRenormCluster > 8) {
      cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
    }
  }
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

void run(const RenormProblem& problem, const Launch& launch) {
  const RowShape& shape = problem.shape;
  const Device& device = launch.device;
  const int cluster = device.has_hopper_features ? variant::renorm_cluster(shape.count, shape.width,
                                                                           device.multiprocessors)
                                                 : 1;
  const int64_t fours = ceil_div(shape.width, 4 * cluster);
  const int64_t bytes = fours * sizeof(uint4);
  const bool staged = bytes <= stage_capacity(device);
  const int block =
      staged ? variant::renorm_block(shape.count * cluster, fours, device.multiprocessors)
             : kMaxBlock;
  const Grid grid{shape.count * cluster, dim3(block), cluster, staged ? int(bytes) : 0};
  launch_kernel(problem.by_mass ? renorm_kernel<true> : renorm_kernel<false>, grid, launch,
                Arguments{problem, 4 * fours, staged, staged ? early_blocks(launch, block) : 0});
}

}  // namespace common_ops::gpu
