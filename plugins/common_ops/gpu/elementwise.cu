// The gated activations and the merge: out = f(a, b), element by element. The grid is flat, a pack
// to a thread, so that even one row spreads over many multiprocessors.
#include <type_traits>

#include "gpu/launch.cuh"
#include "gpu/pack.cuh"
#include "variant_math.cuh"

namespace common_ops::gpu {
namespace {

// A layout finds rows from their numbers. This one takes whatever the ops accept.
template <class IndexType>
struct AnyLayout {
  using Index = IndexType;
  using Tensor = Rows;
  Divider<Index> rows;

  explicit AnyLayout(const RowShape& shape) : rows(shape.inner_count) {}

  template <class T>
  __device__ T* at(const Rows& tensor, Index row, std::make_unsigned_t<Index> column = 0) const {
    return row_start<T>(tensor, rows.split(row)) + column;
  }
};

// Evenly spaced rows within 2^31 elements. It halves the instructions before the first load, which
// is what a small launch waits for.
struct PlainLayout {
  using Index = uint32_t;
  struct Tensor {
    void* data;
    uint32_t stride;
    Tensor(const Rows& rows) : data(rows.data), stride(rows.outer_stride) {}
  };

  explicit PlainLayout(const RowShape&) {}

  static bool serves(const RowShape& shape, const Rows& rows) {
    return shape.inner_count == 1 && rows.outer_stride >= 0 &&
           fits_narrow_index(shape.count * rows.outer_stride + shape.width);
  }

  template <class T>
  __device__ T* at(const Tensor& tensor, Index row, Index column = 0) const {
    return static_cast<T*>(tensor.data) + (row * tensor.stride + column);
  }
};

// Rows without gaps, within 2^31 elements: a pack's place follows from its number alone.
struct DenseLayout {
  using Index = uint32_t;
  struct Tensor {
    void* data;
    Tensor(const Rows& rows) : data(rows.data) {}
  };

  explicit DenseLayout(const RowShape&) {}

  static bool serves(const RowShape& shape, const Rows& rows) {
    return PlainLayout::serves(shape, rows) &&
           (rows.outer_stride == shape.width || shape.count == 1);
  }

  template <class T>
  __device__ T* at(const Tensor& tensor, Index element) const {
    return static_cast<T*>(tensor.data) + element;
  }
};

// An operation finds its own data for a row before the wait. After it, `load` reads what
// belongs to the row, `apply` combines packs, and one thread of the row calls `store`.
template <Activation kActivation>
struct Gate {
  using QuickLayout = PlainLayout;  // the gate and the values are halves of one row
  template <class Tensor>
  struct PerRow {
    explicit PerRow(const ActivationProblem&) {}
  };
  static bool is_quick(const ActivationProblem&) { return true; }

  template <class Layout>
  __device__ Gate(PerRow<typename Layout::Tensor>, Layout, typename Layout::Index) {}
  __device__ void prefetch() const {}
  __device__ void load() {}
  __device__ void store() const {}

  template <class T, int kCount>
  __device__ Pack<T, kCount> apply(Pack<T, kCount> gate, Pack<T, kCount> up) const {
    float out[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) out[i] = activate(gate[i]) * up[i];
    return Pack<T, kCount>::rounded(out);
  }

  static __device__ float activate(float x) {
    if constexpr (kActivation == Activation::kGelu) return x * variant::normal_cdf(x);
    return variant::times_sigmoid(x, kActivation == Activation::kSilu ? x : gelu_tanh_logit(x));
  }
};

class Merge {
 public:
  using QuickLayout = DenseLayout;
  template <class Tensor>
  struct PerRow {
    Tensor s_a;
    Tensor s_b;
    Tensor s_merged;
    explicit PerRow(const MergeProblem& p) : s_a(p.s_a), s_b(p.s_b), s_merged(p.s_merged) {}
  };
  static bool is_quick(const MergeProblem& p) {
    const RowShape one_each{p.shape.count, p.shape.inner_count, 1};
    return QuickLayout::serves(one_each, p.s_a) && QuickLayout::serves(one_each, p.s_b) &&
           QuickLayout::serves(one_each, p.s_merged);
  }

  template <class Layout>
  __device__ Merge(const PerRow<typename Layout::Tensor>& tensors, const Layout& layout,
                   typename Layout::Index row)
      : s_a_(pinned(layout.template at<float>(tensors.s_a, row))),
        s_b_(pinned(layout.template at<float>(tensors.s_b, row))),
        s_merged_(layout.template at<float>(tensors.s_merged, row)) {}

  __device__ void prefetch() const {
    variant::prefetch(s_a_);
    variant::prefetch(s_b_);
  }

  __device__ void load() {
    a_ = *s_a_;
    b_ = *s_b_;
  }

  template <class T, int kCount>
  __device__ Pack<T, kCount> apply(Pack<T, kCount> v_a, Pack<T, kCount> v_b) const {
    // An empty side's values may be anything, NaN included. A branch would delay their load.
#pragma unroll
    for (int i = 0; i < v_a.kWords; ++i) {
      v_a.words.at[i] &= mask_of(a_);
      v_b.words.at[i] &= mask_of(b_);
    }
    const float heavy = variant::divide(1, 1 + lighter());
    const float light = lighter() * heavy;
    const bool a_is_heavier = level(a_) > level(b_);
    const float share_a = a_is_heavier ? heavy : light;
    const float share_b = a_is_heavier ? light : heavy;
    float out[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) out[i] = fmaf(v_a[i], share_a, v_b[i] * share_b);
    return Pack<T, kCount>::rounded(out);
  }

  __device__ void store() const {
    *s_merged_ = fmaxf(level(a_), level(b_)) + variant::log1p(lighter());
  }

 private:
  static __device__ uint32_t mask_of(float s) {
    uint32_t mask;
    asm("set.neu.u32.f32 %0, %1, %2;" : "=r"(mask) : "f"(fabsf(s)), "f"(INFINITY));
    return mask;
  }
  static __device__ float level(float s) { return s == INFINITY ? -INFINITY : s; }

  // The lighter side's weight, where the heavier weighs 1.
  __device__ float lighter() const {
    return float_from(bits_of(variant::exp(-fabsf(a_ - b_))) & mask_of(a_) & mask_of(b_));
  }

  const float* s_a_;
  const float* s_b_;
  float* s_merged_;
  float a_;
  float b_;
};

template <class Operation, class Layout>
struct Arguments {
  typename Layout::Index slot_count;
  Divider<typename Layout::Index> slots;
  Overlap overlap;
  Layout layout;
  typename Layout::Tensor a;
  typename Layout::Tensor b;
  typename Operation::template PerRow<typename Layout::Tensor> per_row;
  typename Layout::Tensor out;
  typename Layout::Index width;
};

// A slot is kSize aligned elements of the output. Outside the quick layout a row may be ragged:
// the inputs lie anywhere, and the first slots also take one of the elements left over at each end.
template <class T, class Operation, class Layout, int kSize = kPackSize<T>>
__global__ void elementwise_kernel(const Arguments<Operation, Layout> arguments) {
  using Index = typename Layout::Index;
  using Column = std::make_unsigned_t<Index>;
  constexpr bool kRagged = !std::is_same_v<Layout, typename Operation::QuickLayout>;
  const Index number = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (number >= arguments.slot_count) return;
  const auto place = arguments.slots.split(number);
  const Column slot = place.inner;
  const auto in_row = [&](const auto& tensor, Column column) {
    if constexpr (std::is_same_v<Layout, DenseLayout>) {
      return arguments.layout.template at<T>(tensor, number * kSize);
    } else {
      return arguments.layout.template at<T>(tensor, place.outer, column);
    }
  };
  const RowParts<T, Column> parts(kRagged ? in_row(arguments.out, 0) : nullptr, arguments.width);
  const bool has_pack = !kRagged || slot < parts.packs;
  const Column column = parts.head + slot * kSize;
  const T* a = pinned(in_row(arguments.a, column));
  const T* b = pinned(in_row(arguments.b, column));
  T* out = in_row(arguments.out, column);

  Operation operation(arguments.per_row, arguments.layout, place.outer);
  if (arguments.overlap.should_prefetch() && has_pack) {
    variant::prefetch(a);
    variant::prefetch(b);
    operation.prefetch();
  }
  arguments.overlap.await_earlier_kernels();

  operation.load();
  using Offset = std::make_signed_t<Index>;
  const Offset ends[2] = {Offset(slot - column), Offset(parts.tail_start() + slot - column)};
  const bool has_end[2] = {kRagged && slot < parts.head, kRagged && slot < parts.tail};
  Pack<T, 1> ends_a[2];
  Pack<T, 1> ends_b[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (has_end[i]) ends_a[i].load(a + ends[i]);
    if (has_end[i]) ends_b[i].load(b + ends[i]);
  }
  if (has_pack) {
    Pack<T, kSize> pack_a;
    Pack<T, kSize> pack_b;
    pack_a.template load<!kRagged>(a);
    pack_b.template load<!kRagged>(b);
    operation.apply(pack_a, pack_b).store(out);
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (has_end[i]) operation.apply(ends_a[i], ends_b[i]).store(out + ends[i]);
  }
  if (slot == 0) operation.store();
}

template <class T, class Operation, class Problem>
void run_typed(const Problem& problem, const Rows& a, const Rows& b, const Rows& out,
               const Launch& launch) {
  constexpr int kSize = kPackSize<T>;
  using Quick = typename Operation::QuickLayout;
  const RowShape& shape = problem.shape;
  const int multiprocessors = launch.device.multiprocessors;
  const auto start = [&](auto layout, auto split, int64_t slots) {
    using Layout = decltype(layout);
    using Index = typename Layout::Index;
    using PerRow = typename Operation::template PerRow<typename Layout::Tensor>;
    const int64_t count = shape.count * slots;
    const int block = variant::flat_block(count, std::is_same_v<Layout, Quick>, multiprocessors);
    launch_kernel(
        elementwise_kernel<T, Operation, Layout, kSize / decltype(split)::value>,
        Grid{ceil_div(count, block), dim3(block)}, launch,
        Arguments<Operation, Layout>{Index(count), Divider<Index>(slots), Overlap(launch, block),
                                     layout, a, b, PerRow(problem), out, Index(shape.width)});
  };
  constexpr std::integral_constant<int, 1> kWhole;
  constexpr std::integral_constant<int, variant::kTinySplit> kSplit;

  const auto is_quick = [&](const Rows& rows) {
    return rows_aligned(rows, sizeof(T), kSize) && Quick::serves(shape, rows);
  };
  const int64_t packs = shape.width / kSize;
  if (packs > 0 && shape.width % kSize == 0 && is_quick(a) && is_quick(b) && is_quick(out) &&
      Operation::is_quick(problem)) {
    return variant::is_tiny(shape.count * packs, multiprocessors)
               ? start(Quick(shape), kSplit, packs * kSplit)
               : start(Quick(shape), kWhole, packs);
  }
  const int64_t slots = packs >= kSize ? packs : kSize - 1;
  if (fits_narrow_index(shape.width) && fits_narrow_index(shape.count * slots)) {
    return start(AnyLayout<uint32_t>(shape), kWhole, slots);
  }
  start(AnyLayout<int64_t>(shape), kWhole, slots);
}

}  // namespace

void run(const ActivationProblem& problem, const Launch& launch) {
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    const auto run_gate = problem.activation == Activation::kSilu
                              ? run_typed<T, Gate<Activation::kSilu>, ActivationProblem>
                          : problem.activation == Activation::kGelu
                              ? run_typed<T, Gate<Activation::kGelu>, ActivationProblem>
                              : run_typed<T, Gate<Activation::kGeluTanh>, ActivationProblem>;
    run_gate(problem, problem.gate, problem.up, problem.out, launch);
  });
}

void run(const MergeProblem& problem, const Launch& launch) {
  with_element_type(problem.dtype, [&](auto element) {
    run_typed<decltype(element), Merge>(problem, problem.v_a, problem.v_b, problem.v_merged,
                                        launch);
  });
}

}  // namespace common_ops::gpu
