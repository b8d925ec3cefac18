// What the code that archload.triton generates stands on.
#pragma once

#include <archload/images.hpp>
#include <initializer_list>

namespace archload::detail::triton {

// Integers behave as Python's do, or reject the call.
#define ARCHLOAD_CHECKED_(operation)                                                        \
  inline int64_t operation(int64_t a, int64_t b) {                                          \
    int64_t result = 0;                                                                     \
    ARCHLOAD_REQUIRE(!__builtin_##operation##_overflow(a, b, &result), "a size overflows"); \
    return result;                                                                          \
  }
ARCHLOAD_CHECKED_(add)
ARCHLOAD_CHECKED_(sub)
ARCHLOAD_CHECKED_(mul)
#undef ARCHLOAD_CHECKED_

inline int64_t floordiv(int64_t a, int64_t b) {
  ARCHLOAD_REQUIRE(b != 0, "a size is divided by 0");
  if (b == -1) return sub(0, a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

inline int64_t mod(int64_t a, int64_t b) { return sub(a, mul(floordiv(a, b), b)); }

inline int64_t rshift(int64_t a, int64_t b) {
  ARCHLOAD_REQUIRE(b >= 0, "a size is shifted by a negative count");
  return a >> (b < 63 ? b : 63);
}

inline int64_t lshift(int64_t a, int64_t b) {
  ARCHLOAD_REQUIRE(b >= 0 && b < 63, "a size is shifted too far");
  return mul(a, int64_t{1} << b);
}

inline int64_t bit_length(int64_t a) {
  return a == 0 ? 0 : 64 - __builtin_clzll(a < 0 ? sub(0, a) : a);
}

inline int64_t whole(double value) {
  ARCHLOAD_REQUIRE(value > -0x1p63 && value < 0x1p63, "%g is no size", value);
  return static_cast<int64_t>(value);
}

inline int64_t address(const Tensor& tensor) { return reinterpret_cast<int64_t>(tensor.data()); }

template <class Float>
int64_t bits(double value) {
  const auto narrow = static_cast<Float>(value);
  int64_t result = 0;
  __builtin_memcpy(&result, &narrow, sizeof narrow);
  return result;
}

constexpr size_t dtype_index(const char* name) {
  size_t index = 0;
  while (__builtin_strcmp(kNamedDTypes[index].name, name) != 0) ++index;
  return index;
}

template <size_t kIndex>
bool is_of(const Tensor& tensor) {
  return tensor.dtype() == kNamedDTypes[kIndex].dtype;
}

inline bool same_shape(const Tensor& a, const Tensor& b) {
  bool same = a.ndim() == b.ndim();
  for (int axis = 0; same && axis < a.ndim(); ++axis) same = a.size(axis) == b.size(axis);
  return same;
}

// Whether each axis but the `asked` ones is laid out as in a contiguous tensor. Where the stride of
// an axis with one element is asked for, it must also be right for the axes before it.
inline bool is_packed(const Tensor& tensor, std::initializer_list<int> asked) {
  int64_t expected = 1;
  for (int axis = tensor.ndim() - 1; axis >= 0; --axis) {
    for (const int each : asked) {
      if (each == axis || each == axis - tensor.ndim()) expected = tensor.stride(axis);
    }
    if (tensor.size(axis) != 1 && tensor.stride(axis) != expected) return tensor.numel() == 0;
    expected = mul(expected, tensor.size(axis));
  }
  return true;
}

// The row of a table that is nearest to `key`, by the ratios of their numbers.
template <size_t kRows, size_t kColumns>
int64_t nearest(const int64_t (&table)[kRows][kColumns], const int64_t (&key)[kColumns]) {
  int64_t best = 0;
  double least = __builtin_inf();
  for (size_t row = 0; row < kRows; ++row) {
    double distance = 1;
    for (size_t column = 0; column < kColumns; ++column) {
      const double ratio = (1 + __builtin_fabs(static_cast<double>(table[row][column]))) /
                           (1 + __builtin_fabs(static_cast<double>(key[column])));
      distance *= ratio > 1 ? ratio : 1 / ratio;
    }
    if (distance >= least) continue;
    least = distance;
    best = static_cast<int64_t>(row);
  }
  return best;
}

// A kernel, compiled for one set of types, constants and assumptions.
struct Form {
  Kernel kernel;
  int threads;
  int shared_bytes;
  int blocks_in_cluster;
  int scratch_bytes;  // for each block
  bool dependent;
  bool cooperative;
};

// `assumes` has a letter for each argument:
//   .  nothing    a  it is a multiple of 16    i  it fits 32 bits    b  both
//   1  it is 1, and is not passed              m  it is the address of a TensorMap
struct Choice {
  Form* form;
  const char* assumes;
};

struct alignas(128) TensorMap {
  uint64_t words[16];
};

struct TensorMapFormat {
  int element_type;
  int element_bytes;
  int swizzle;
  bool pads_with_nan;
  unsigned block[5];
};

// One pass through an op. A dry one launches nothing, and finds why the op declines and how much
// scratch it needs.
class Pass {
 public:
  Pass(const Context& call, bool is_dry) : call_(call), is_dry_(is_dry) {}

  uint64_t taken() const { return taken_ == 0 ? 0 : add(taken_, kAlignment); }

  int64_t scratch(int64_t bytes) {
    ARCHLOAD_REQUIRE(bytes >= 0, "a scratch tensor has a negative size");
    const int64_t start = is_dry_ ? 0 : aligned(reinterpret_cast<int64_t>(call_.scratch()));
    const int64_t offset = taken_;
    taken_ = add(taken_, aligned(bytes));
    return start + offset;
  }

  int64_t multiprocessors() const {
    constexpr int kCount = 16;
    return Driver::get().device_attribute(kCount, call_.device().index);
  }

  void zero(int64_t start, int64_t bytes) const {
    if (is_dry_ || bytes == 0) return;
    const ContextGuard guard(call_);
    guard.driver.check(guard.driver.fill_bytes(start, 0, bytes, call_.stream()),
                       "clearing a tensor");
  }

  template <int kRank>
  int64_t describe(TensorMap& map, const TensorMapFormat& format, int64_t start,
                   const int64_t (&shape)[kRank], const int64_t (&strides)[kRank]) const {
    constexpr int kFetch128Bytes = 2;
    if (is_dry_) return 0;
    // The driver counts axes from the innermost, which has no stride.
    uint64_t sizes[kRank];
    uint64_t steps[kRank];
    unsigned block[kRank];
    const unsigned ones[] = {1, 1, 1, 1, 1};
    uint64_t last_byte = 0;
    for (int axis = 0; axis < kRank; ++axis) {
      sizes[kRank - 1 - axis] = shape[axis];
      steps[kRank - 1 - axis] = mul(strides[axis], format.element_bytes);
      block[kRank - 1 - axis] = format.block[axis];
      last_byte += (shape[axis] - 1) * steps[kRank - 1 - axis];
    }
    const ContextGuard guard(call_);
    guard.driver.check(guard.driver.encode_tensor_map(
                           &map, format.element_type, kRank, start, sizes, steps + 1, block, ones,
                           0, format.swizzle, kFetch128Bytes, format.pads_with_nan ? 1 : 0),
                       "making a tensor descriptor");
    // Up to CUDA 13.1 the driver sets a bit that is wrong for small tensors. CUTLASS and Triton
    // clear it too.
    int version = 0;
    guard.driver.get_version(&version);
    if (version <= 13010 && last_byte + 1 < 128 * 1024) map.words[1] &= ~(uint64_t{1} << 21);
    return reinterpret_cast<int64_t>(&map);
  }

  // Launches the first form whose assumptions hold, or says why there is none. The last form
  // assumes least. `values` and `names` end with a null of their own.
  template <size_t kChoices, size_t kCount>
  const char* launch(const Choice (&choices)[kChoices], Dims grid, int64_t (&values)[kCount],
                     const char* const (&names)[kCount]) {
    void* addresses[kCount + 1];
    return launch(choices, kChoices, grid, values, names, addresses);
  }

  ARCHLOAD_PRINTF_(1, 2) static const char* reason(const char* format, ...) {
    static thread_local char text[512];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    return text;
  }

  static void require(const char* reason) { ARCHLOAD_REQUIRE(reason == nullptr, "%s", reason); }

 private:
  static constexpr int64_t kAlignment = 256;

  static int64_t aligned(int64_t bytes) { return add(bytes, kAlignment - 1) & -kAlignment; }

  static bool holds(char assumption, int64_t value) {
    if (assumption == '1') return value == 1;
    if ((assumption == 'a' || assumption == 'b') && value % 16 != 0) return false;
    return (assumption != 'i' && assumption != 'b') || (value >= INT32_MIN && value <= INT32_MAX);
  }

  const char* launch(const Choice* choices, size_t count, Dims grid, int64_t* values,
                     const char* const* names, void** addresses) {
    if (grid.has_none()) return nullptr;
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t size = grid.sizes[axis];
      if (size > 0 && size <= (axis == 0 ? INT32_MAX : UINT16_MAX)) continue;
      return reason("the grid would have %lld programs on its axis %d, which CUDA does not allow",
                    static_cast<long long>(size), axis);
    }
    size_t at = 0;
    for (const Choice* choice = choices; choice != choices + count; ++choice) {
      const char* assumes = choice->assumes;
      for (at = 0; assumes[at] != '\0' && holds(assumes[at], values[at]);) ++at;
      if (assumes[at] != '\0') continue;
      start(*choice, grid, values, addresses);
      return nullptr;
    }
    return reason("%s is %lld, and the kernel compiles only with 32 bits for it", names[at],
                  static_cast<long long>(values[at]));
  }

  void start(const Choice& choice, Dims grid, int64_t* values, void** addresses) {
    Form& form = *choice.form;
    grid.sizes[0] *= form.blocks_in_cluster;
    int64_t own_scratch = 0;
    if (form.scratch_bytes != 0) {
      own_scratch =
          scratch(mul(mul(grid.sizes[0], grid.sizes[1] * grid.sizes[2]), form.scratch_bytes));
    }
    if (is_dry_) return;
    // On a little-endian machine, a narrower parameter reads the start of its value.
    void** next = addresses;
    for (const char* assumption = choice.assumes; *assumption != '\0'; ++assumption, ++values) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      if (*assumption != '1')
        *next++ = *assumption == 'm' ? reinterpret_cast<void*>(*values) : values;
    }
    // Every kernel takes two more pointers. The second is for Triton's profiler.
    *next++ = &own_scratch;
    *next = values;
    const int cluster = form.blocks_in_cluster > 1 ? form.blocks_in_cluster : 0;
    form.kernel.launch_by_addresses(
        call_, {grid, form.threads, form.shared_bytes, cluster, form.dependent, form.cooperative},
        addresses);
  }

  const Context& call_;
  bool is_dry_;
  int64_t taken_ = 0;
};

}  // namespace archload::detail::triton
