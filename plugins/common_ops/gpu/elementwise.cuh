// A kernel for out = f(a, b), element by element. The grid is flat, a pack
// to a thread, so that even one row spreads over many multiprocessors.
#pragma once

#include <type_traits>

#include "gpu/launch.cuh"
#include "gpu/pack.cuh"

namespace common_ops::gpu::elementwise {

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

template <class Operation, class Layout>
struct Arguments {
  FlatNumbers<typename Layout::Index> numbers;
  Divider<typename Layout::Index> slots;
  Overlap overlap;
  CacheHint hint;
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
  const Index number = arguments.numbers.mine();
  if (!arguments.numbers.has(number)) return;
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
    gpu::prefetch(a);
    gpu::prefetch(b);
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
    kRagged ? pack_a.template load<false>(a) : pack_a.load(a, arguments.hint);
    kRagged ? pack_b.template load<false>(b) : pack_b.load(b, arguments.hint);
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
  const auto start = [&](auto layout, auto split, int64_t slots) {
    using Layout = decltype(layout);
    using Index = typename Layout::Index;
    using PerRow = typename Operation::template PerRow<typename Layout::Tensor>;
    const int64_t count = shape.count * slots;
    const int block = launch.tuning().flat_block(count, std::is_same_v<Layout, Quick>);
    const int64_t blocks = ceil_div(count, block);
    launch_kernel(
        elementwise_kernel<T, Operation, Layout, kSize / decltype(split)::value>,
        Grid{blocks, dim3(block)}, launch,
        Arguments<Operation, Layout>{FlatNumbers<Index>(count, block), Divider<Index>(slots),
                                     Overlap(launch, blocks, 2 * block / split),
                                     CacheHint::for_last_use(2 * count / split, launch), layout, a,
                                     b, PerRow(problem), out, Index(shape.width)});
  };
  constexpr std::integral_constant<int, 1> kWhole;
  constexpr std::integral_constant<int, 2> kSplit;

  const auto is_quick = [&](const Rows& rows) {
    return rows_aligned(rows, sizeof(T), kSize) && Quick::serves(shape, rows);
  };
  const int64_t packs = shape.width / kSize;
  if (packs > 0 && shape.width % kSize == 0 && is_quick(a) && is_quick(b) && is_quick(out) &&
      Operation::is_quick(problem)) {
    return launch.tuning().is_tiny(shape.count * packs)
               ? start(Quick(shape), kSplit, packs * kSplit)
               : start(Quick(shape), kWhole, packs);
  }
  const int64_t slots = packs >= kSize ? packs : kSize - 1;
  if (fits_narrow_index(shape.width) && fits_narrow_index(shape.count * slots)) {
    return start(AnyLayout<uint32_t>(shape), kWhole, slots);
  }
  start(AnyLayout<int64_t>(shape), kWhole, slots);
}

}  // namespace common_ops::gpu::elementwise
