// Top-k and top-p renormalisation by radix selection. A cluster holds a row in shared memory and
// finds the smallest entry to keep, a digit of its bits at a time, starting with the exponent.
// Entries that share an exponent add up exactly as integers, so the order of the atomic additions
// does not matter and the cut is the one that float64 arithmetic makes.
#include <type_traits>

#include "gpu/cluster.cuh"
#include "gpu/launch.cuh"
#include "gpu/pack.cuh"
#include "gpu/warp.cuh"
#include "sampling/problems.hpp"

namespace common_ops::gpu {
namespace {

constexpr int kBins = 256;
constexpr int kBinWarps = kBins / kWarpSize;
constexpr int kDigits = 4;
constexpr int kMantissaBits = 23;
constexpr int kMaxCluster = 8;  // the most that is portable
constexpr double kLeastLimit = 1e-300;

struct Arguments {
  RenormProblem problem;
  int64_t slice_width;  // a multiple of 4
  bool staged;          // whether a slice fits in shared memory
  Overlap overlap;
};

// The entries whose bits are `floor` or more, and what they weigh.
struct Cut {
  double above;   // the weight of the bins over the one that starts at `floor`
  double weight;  // with that bin
  uint32_t floor;
  bool final;
};

struct Shared {
  // This block's histogram. After the bins each lane has a counter for entries out of range, which
  // is cheaper than a branch.
  uint32_t counters[kBins + kWarpSize];
  uint32_t carries[kBins + kWarpSize];
  uint64_t cluster_histograms[2][kBins];  // for even and odd digits
  cluster::Inbox digit_inboxes[kDigits];
  double warp_weights[kBinWarps];
  Cut warp_cuts[kBinWarps];
  uint32_t cut_warps[kDigits];  // a bit for each warp that has a cut
  float warp_sums[kMaxBlock / kWarpSize];
  float block_sums[kMaxCluster];
  cluster::Inbox sum_inbox;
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
      gpu::prefetch(source_ + 32 * size_t{i});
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
      // Reading one ahead hides the latency. The stage is padded for it.
      const uint32_t fours = (width_ + 3) / 4;
      uint4 next = stage_[min(threadIdx.x, fours)];
#pragma unroll 2
      for (uint32_t i = threadIdx.x; i < fours; i += blockDim.x) {
        const uint4 bits = next;
        next = stage_[min(i + blockDim.x, fours)];
        from(bits, i);
      }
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

// A positive float is significand(bits) * unit(bits), to within 1e-38 if it is subnormal.
__device__ uint32_t significand(uint32_t bits) {
  constexpr uint32_t kImplicit = 1U << kMantissaBits;
  return (bits & (kImplicit - 1)) | kImplicit;
}
__device__ double unit(uint32_t bits) {
  const int exponent = static_cast<int>(bits >> kMantissaBits) - 127 - kMantissaBits;
  return __hiloint2double((exponent + 1023) << 20, 0);
}

// The bins of one digit: bin b holds the entries from floor + (b << shift), up to `span` in all.
struct Digit {
  int number;
  uint32_t floor;
  uint32_t span;
  int shift;
};

template <bool kByMass>
__device__ void count_digit(const Slice& slice, Digit digit, Shared& shared) {
  // Zeros, negative entries and non-finite ones fall outside this range.
  const uint32_t least = max(digit.floor, 1U);
  const uint32_t span = digit.floor + digit.span - least;
  const uint32_t spare_bin = kBins + (kByMass ? threadIdx.x % kWarpSize : 0);
  slice.for_each_four([&](const uint32_t (&entries)[4], uint32_t) {
    uint32_t nearest = ~0U;
#pragma unroll
    for (const uint32_t bits : entries) nearest = min(nearest, bits - least);
    if (nearest >= span) return;
    uint32_t bins[4];
    bool wrapped[4] = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t bits = entries[i];
      bins[i] = bits - least < span ? (bits - digit.floor) >> digit.shift : spare_bin;
      if constexpr (kByMass) {
        wrapped[i] = atomicAdd(&shared.counters[bins[i]], significand(bits)) > ~significand(bits);
      } else {
        atomicAdd(&shared.counters[bins[i]], 1);
      }
    }
    if (!(wrapped[0] | wrapped[1] | wrapped[2] | wrapped[3])) return;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (wrapped[i]) atomicAdd(&shared.carries[bins[i]], 1);
    }
  });
}

// Adds one bin up over the cluster, and empties it for a later digit.
template <bool kByMass>
__device__ uint64_t collect_bin(Shared& shared, int digit, int bin) {
  using Total = std::conditional_t<kByMass, uint64_t, uint32_t>;
  Total total = shared.counters[bin];
  shared.counters[bin] = 0;
  if constexpr (kByMass) {
    total += uint64_t{shared.carries[bin]} << 32;
    shared.carries[bin] = 0;
  }
  if (cluster::size() == 1) return total;
  Total* sum = reinterpret_cast<Total*>(shared.cluster_histograms[digit % 2]) + bin;
  cluster::Inbox& inbox = shared.digit_inboxes[digit];
  for (unsigned i = 0; i < cluster::size(); ++i) inbox.add(i ^ cluster::rank(), sum, total);
  inbox.wait();
  total = *sum;
  *sum = 0;
  return total;
}

// Finds the lowest bin that holds an entry with less than `limit` above it. The first kBins
// threads take a bin each, from the top down.
template <bool kByMass>
__device__ Cut choose_bin(Shared& shared, Digit digit, double above, double limit) {
  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;
  const int bin = kBins - 1 - threadIdx.x;
  const uint32_t floor = digit.floor + (static_cast<uint32_t>(bin) << digit.shift);
  double weight = 0;
  if (bin >= 0) {
    weight = static_cast<double>(collect_bin<kByMass>(shared, digit.number, bin));
    if (kByMass) weight *= unit(floor);
    double through = weight;
#pragma unroll
    for (int step = 1; step < kWarpSize; step *= 2) {
      const double earlier = __shfl_up_sync(kWholeWarp, through, step);
      if (lane >= step) through += earlier;
    }
    if (lane == kWarpSize - 1) shared.warp_weights[warp] = through;
    const double earlier_lanes = __shfl_up_sync(kWholeWarp, through, 1);
    if (lane > 0) above += earlier_lanes;
  }
  __syncthreads();
  if (bin >= 0) {
#pragma unroll
    for (int i = 0; i < kBinWarps - 1; ++i) above += i < warp ? shared.warp_weights[i] : 0;
    const uint32_t lanes = __ballot_sync(kWholeWarp, weight > 0 && above < limit);
    if (lanes >> lane == 1) {
      // Later digits cannot move the cut if even the bin's lightest possible entry would stay.
      const double lightest = kByMass ? significand(floor) * unit(floor) : 1;
      const bool final = digit.shift == 0 || above + weight - lightest < limit;
      shared.warp_cuts[warp] = {above, above + weight, floor, final};
      atomicOr(&shared.cut_warps[digit.number], 1U << warp);
    }
  }
  __syncthreads();
  const uint32_t warps = shared.cut_warps[digit.number];
  return warps == 0 ? Cut{0, 0, 0, true} : shared.warp_cuts[31 - __clz(warps)];  // none: all zeros
}

template <bool kByMass>
__device__ Cut find_cut(const Slice& slice, double limit, Shared& shared) {
  Digit digit{0, 0, kInfinityBits, kMantissaBits};
  double above = 0;
#pragma unroll 1
  while (true) {
    count_digit<kByMass>(slice, digit, shared);
    __syncthreads();
    const Cut cut = choose_bin<kByMass>(shared, digit, above, limit);
    if (cut.final) return cut;
    digit = {digit.number + 1, cut.floor, 1U << digit.shift, max(digit.shift - 8, 0)};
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
  sum = warp_sum(lane < blockDim.x / kWarpSize ? shared.warp_sums[lane] : 0);
  if (cluster::size() == 1) return sum;
  if (threadIdx.x < cluster::size()) {
    shared.sum_inbox.store(threadIdx.x, &shared.block_sums[cluster::rank()], sum);
  }
  shared.sum_inbox.wait();
  return warp_sum(lane < cluster::size() ? shared.block_sums[lane] : 0);
}

// Above zero, so that the largest entry always stays.
__device__ double limit_of(const RenormProblem& problem, RowIndex row) {
  const double limit = problem.by_mass ? double(real_of(problem.limit, row.outer))
                                       : double(integer_of(problem.limit, row.outer));
  // A row's entries may sum to a little over 1.
  if (problem.by_mass && limit >= 1) return INFINITY;
  return limit > kLeastLimit ? limit : kLeastLimit;
}

template <bool kByMass>
__global__ void __launch_bounds__(kMaxBlock, 1) renorm_kernel(const Arguments arguments) {
  __shared__ Shared shared;
  extern __shared__ uint4 stage[];
  const RowIndex row{blockIdx.x / cluster::size(), 0};
  const Slice slice(arguments, row, stage);
  for (int i = threadIdx.x; i < sizeof(Shared) / sizeof(uint32_t); i += blockDim.x) {
    reinterpret_cast<uint32_t*>(&shared)[i] = 0;
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    for (auto& inbox : shared.digit_inboxes) {
      inbox.open();
      inbox.expect(cluster::size() * kBins * (kByMass ? 8 : 4));
    }
    shared.sum_inbox.open();
    shared.sum_inbox.expect(cluster::size() * sizeof(float));
  }
  cluster::arrive(threadIdx.x < kWarpSize);
  if (arguments.staged && arguments.overlap.should_prefetch()) slice.prefetch();
  arguments.overlap.await_earlier_kernels();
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

template <bool kByMass>
void run_renorm(const RenormProblem& problem, const Launch& launch) {
  const RowShape& shape = problem.shape;
  const Device& device = launch.device;
  const int capacity = stage_capacity(device);
  set_attribute_once<renorm_kernel<kByMass>, cudaFuncAttributeMaxDynamicSharedMemorySize>(device,
                                                                                          capacity);
  const int slice = launch.tuning().renorm_slice(shape.count);
  int wanted = 1;
  while (wanted < kMaxCluster && shape.width > wanted * slice) wanted *= 2;

  launch_in_clusters(renorm_kernel<kByMass>, wanted, launch, [&](int cluster) {
    const int64_t fours = ceil_div(shape.width, 4 * cluster);
    const int64_t bytes = (fours + 1) * sizeof(uint4);
    const bool staged = bytes <= capacity;
    // Blocks that are alone on their multiprocessor take all the threads they can.
    const bool alone = !staged || 2 * bytes > capacity;
    const int block =
        alone ? kMaxBlock : launch.tuning().renorm_block(shape.count * cluster, 4 * fours, kByMass);
    return Plan<Arguments>{
        {shape.count * cluster, dim3(block), cluster, staged ? int(bytes) : 0},
        {problem, 4 * fours, staged, Overlap(launch, shape.count * cluster, block)}};
  });
}

}  // namespace

void run(const RenormProblem& problem, const Launch& launch) {
  problem.by_mass ? run_renorm<true>(problem, launch) : run_renorm<false>(problem, launch);
}

}  // namespace common_ops::gpu
