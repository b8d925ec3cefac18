// The gated activations and the merge: out = f(a, b), element by element. The grid is flat, a pack
// to a thread, so that even one row spreads over many multiprocessors.
#include "launch.cuh"
#include "pack.cuh"
#include "variant_math.cuh"

namespace common_ops::gpu {
namespace {

// An operation reads what it needs of its row in `begin`, and then combines packs in `apply`.
struct GatedActivation {
  Activation activation;

  __device__ void prefetch(RowIndex) const {}
  __device__ void begin(RowIndex) {}

  template <class Values, int kCount>
  __device__ void apply(const Values& gate, const Values& up, float (&out)[kCount]) const {
    const auto with = [&](auto function) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) out[i] = function(gate[i]) * up[i];
    };
    if (activation == Activation::kSilu) {
      with([](float x) { return variant::times_sigmoid(x, x); });
    } else if (activation == Activation::kGelu) {
      with([](float x) { return x * variant::normal_cdf(x); });
    } else {
      with([](float x) { return variant::times_sigmoid(x, gelu_tanh_logit(x)); });
    }
  }

  __device__ void end_row(RowIndex) const {}
};

struct Merge {
  Rows s_merged;
  Rows s_a;
  Rows s_b;
  float a = 0;
  float b = 0;

  __device__ void prefetch(RowIndex row) const {
    variant::prefetch(row_start<float>(s_a, row));
    variant::prefetch(row_start<float>(s_b, row));
  }

  __device__ void begin(RowIndex row) {
    a = *row_start<float>(s_a, row);
    b = *row_start<float>(s_b, row);
  }

  // The lighter side's weight, where the heavier weighs 1.
  __device__ float lighter() const {
    return is_empty_side(a) || is_empty_side(b) ? 0 : variant::exp(-fabsf(a - b));
  }
  __device__ bool a_is_heavier() const { return is_empty_side(b) || (!is_empty_side(a) && a > b); }

  template <class Values, int kCount>
  __device__ void apply(Values v_a, Values v_b, float (&out)[kCount]) const {
    // An empty side's values may be anything, NaN included.
    if (is_empty_side(a)) v_a = {};
    if (is_empty_side(b)) v_b = {};
    const float heavy = variant::divide(1, 1 + lighter());
    const float light = lighter() * heavy;
    const float share_a = a_is_heavier() ? heavy : light;
    const float share_b = a_is_heavier() ? light : heavy;
#pragma unroll
    for (int i = 0; i < kCount; ++i) out[i] = fmaf(v_a[i], share_a, v_b[i] * share_b);
  }

  __device__ void end_row(RowIndex row) const {
    const float heavier = a_is_heavier() ? a : b;
    *row_start<float>(s_merged, row) = is_empty_side(heavier) ? float_from(kSignBit | kInfinityBits)
                                                              : heavier + variant::log1p(lighter());
  }
};

template <class Operation>
struct Arguments {
  Operation operation;
  Rows out;
  Rows a;
  Rows b;
  int64_t width;
  int64_t slot_count;
  Divider slots;
  Divider rows;
  unsigned early_blocks;
};

// Elements [first, last) of a pack that hangs over an end of its row.
template <class T>
struct PartialPack {
  int first;
  int last;

  __device__ Pack<T> load(const T* address) const {
    Pack<T> pack;
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i) {
      Pack<T, 1> element;
      if (i >= first && i < last) element.load(address + i);
      pack.words.at[i / pack.kPerWord] |= element.words.at[0] << (i % pack.kPerWord * 16);
    }
    return pack;
  }

  __device__ void store(const Pack<T>& pack, T* address) const {
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i) {
      Pack<T, 1> element;
      element.words.at[0] = pack.words.at[i / pack.kPerWord] >> (i % pack.kPerWord * 16);
      if (i >= first && i < last) element.store(address + i);
    }
  }
};

// A slot is one aligned pack of the output. In a ragged row the first and last hang over its ends,
// and the inputs lie anywhere.
template <class T, class Operation, bool kRagged>
__global__ void elementwise_kernel(const Arguments<Operation> arguments) {
  constexpr int kSize = kPackSize<T>;
  const int64_t number = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (number >= arguments.slot_count) return;
  const RowIndex slot = arguments.slots.split(number);
  const RowIndex row = arguments.rows.split(slot.outer);
  T* out = row_start<T>(arguments.out, row);
  const int phase = kRagged ? reinterpret_cast<uintptr_t>(out) % kPackBytes / sizeof(T) : 0;
  const int64_t column = slot.inner * kSize - phase;
  const T* a = row_start<T>(arguments.a, row) + column;
  const T* b = row_start<T>(arguments.b, row) + column;
  const int64_t left = arguments.width - column;
  const bool whole = !kRagged || (column >= 0 && left >= kSize);
  const PartialPack<T> part{slot.inner == 0 ? phase : 0, left < kSize ? int(left) : kSize};

  Operation operation = arguments.operation;
  if (blockIdx.x < arguments.early_blocks && whole) {
    variant::prefetch(a);
    variant::prefetch(b);
    operation.prefetch(row);
  }
  await_earlier_kernels();

  operation.begin(row);
  Pack<T> pack_a;
  Pack<T> pack_b;
  if constexpr (!kRagged) {
    pack_a.load(a);
    pack_b.load(b);
  } else if (whole) {
    pack_a.load_unaligned(a);
    pack_b.load_unaligned(b);
  } else {
    pack_a = part.load(a);
    pack_b = part.load(b);
  }
  float values[kSize];
  operation.apply(pack_a, pack_b, values);
  const auto result = Pack<T>::rounded(values);
  if (whole) {
    result.store(out + column);
  } else {
    part.store(result, out + column);
  }
  if (slot.inner == 0) operation.end_row(row);
}

template <class Operation>
void run_elementwise(const Operation& operation, Dtype dtype, const RowShape& shape,
                     const Rows& out, const Rows& a, const Rows& b, const Launch& launch) {
  with_element_type(dtype, [&](auto element) {
    using T = decltype(element);
    constexpr int kSize = kPackSize<T>;
    const auto is_aligned = [](const Rows& rows) { return rows_aligned(rows, sizeof(T), kSize); };
    const bool aligned = shape.width > 0 && shape.width % kSize == 0 && is_aligned(out) &&
                         is_aligned(a) && is_aligned(b);
    const int64_t slots = aligned ? shape.width / kSize : ceil_div(shape.width + kSize - 1, kSize);
    const int64_t slot_count = shape.count * slots;
    const int block = variant::flat_block(slot_count, launch.device.multiprocessors);
    launch_kernel(
        aligned ? elementwise_kernel<T, Operation, false> : elementwise_kernel<T, Operation, true>,
        Grid{ceil_div(slot_count, block), dim3(block)}, launch,
        Arguments<Operation>{operation, out, a, b, shape.width, slot_count, Divider(slots),
                             Divider(shape.inner_count), early_blocks(launch, block)});
  });
}

}  // namespace

void run(const ActivationProblem& problem, const Launch& launch) {
  run_elementwise(GatedActivation{problem.activation}, problem.dtype, problem.shape, problem.out,
                  problem.gate, problem.up, launch);
}

void run(const MergeProblem& problem, const Launch& launch) {
  run_elementwise(Merge{problem.s_merged, problem.s_a, problem.s_b}, problem.dtype, problem.shape,
                  problem.v_merged, problem.v_a, problem.v_b, launch);
}

}  // namespace common_ops::gpu
