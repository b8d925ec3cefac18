// What an op receives, and how it reports an error.
//
// The authors' headers avoid the standard containers: <string> alone makes nvcc half as slow again.
#pragma once

#include <archload/plugin.h>
#include <stdarg.h>
#include <stdio.h>

#include <archload/types.hpp>
#include <exception>

struct CUstream_st;  // what a cudaStream_t points to

namespace archload {

// Ends an op with an error for its caller. It never leaves the plugin.
struct Failure : std::exception {
  const char* what() const noexcept override { return message; }

  archload_status status = ARCHLOAD_OP_FAILED;
  char message[512] = {};
};

// Throws with a printf-style message. The host adds the plugin's and the op's name.
[[noreturn]] ARCHLOAD_PRINTF_(2, 3) inline void fail(archload_status status, const char* format,
                                                     ...) {
  Failure failure;
  failure.status = status;
  va_list values;
  va_start(values, format);
  vsnprintf(failure.message, sizeof failure.message, format, values);
  va_end(values);
  throw Failure(failure);
}

// Rejects the caller's arguments with a printf-style message, whose values are only evaluated then.
#define ARCHLOAD_REQUIRE(condition, ...) \
  ((condition) ? void() : ::archload::fail(ARCHLOAD_INVALID_ARGUMENT, __VA_ARGS__))

// In `require_shape`, an axis of any size.
inline constexpr int64_t kAnySize = -1;

// A contiguous tensor's data, which becomes a pointer to whichever type its receiver takes.
template <class AnyTensor>
struct DensePointer {
  AnyTensor tensor;

  template <class T>
  operator T*() const {
    return tensor.template dense<T>();
  }
};

// A tensor that the op reads. Axes count from the end when negative; strides are in elements.
class Tensor {
 public:
  // "[64, 4096]", for messages: pass `shape_text().text`.
  struct ShapeText {
    char text[ARCHLOAD_MAX_DIMS * 22 + 3];
  };

  Tensor() = default;
  Tensor(const archload_tensor* raw, const char* name) : raw_(raw), name_(name) {}

  // The C struct behind it.
  const archload_tensor& raw() const { return *raw_; }
  // The argument's name, for messages.
  const char* name() const { return name_; }
  // Where its data lies.
  Device device() const { return raw_->device; }
  // The type of its elements.
  DType dtype() const { return raw_->dtype; }
  // The number of axes.
  int ndim() const { return raw_->ndim; }
  // Rejects the call if there is no such axis.
  int64_t size(int axis) const { return raw_->shape[checked_axis(axis)]; }
  // In elements. Rejects the call if there is no such axis.
  int64_t stride(int axis) const { return raw_->strides[checked_axis(axis)]; }

  // The number of elements.
  int64_t numel() const {
    int64_t count = 1;
    for (int axis = 0; axis < ndim(); ++axis) count *= raw_->shape[axis];
    return count;
  }

  // Whether it is row-major, without gaps.
  bool is_contiguous() const {
    int64_t expected = 1;
    for (int axis = ndim() - 1; axis >= 0; --axis) {
      if (raw_->shape[axis] != 1 && raw_->strides[axis] != expected) return numel() == 0;
      expected *= raw_->shape[axis];
    }
    return true;
  }

  // Whether its elements fill one block of memory, with the axes in any order.
  bool is_gapless() const {
    for (int64_t covered = 1; covered < numel();) {
      int axis = 0;
      while (axis < ndim() && (raw_->shape[axis] == 1 || raw_->strides[axis] != covered)) ++axis;
      if (axis == ndim()) return false;
      covered *= raw_->shape[axis];
    }
    return true;
  }

  // Its first element, whatever the dtype.
  const void* data() const { return raw_->data; }

  // Fails unless T is the tensor's element type.
  template <class T>
  const T* data() const {
    require_dtype(DTypeOf<T>::value);
    return static_cast<const T*>(raw_->data);
  }

  // Also fails unless the tensor is contiguous.
  template <class T>
  const T* dense() const {
    require_contiguous();
    return data<T>();
  }

  // The same for a kernel's argument, whose parameter says what T is.
  DensePointer<Tensor> dense() const { return {*this}; }

  // The shape, for messages.
  ShapeText shape_text() const { return text_of(raw_->shape, ndim()); }

  // Rejects the call, with the argument's name, unless it has this dtype.
  void require_dtype(DType wanted) const {
    ARCHLOAD_REQUIRE(dtype() == wanted, "'%s' must be %s, not %s", name_, dtype_name(wanted),
                     dtype_name(dtype()));
  }

  // The same for its number of axes.
  void require_ndim(int wanted) const {
    ARCHLOAD_REQUIRE(ndim() == wanted, "'%s' must be %d-dimensional, not %s", name_, wanted,
                     shape_text().text);
  }

  // The same unless it is row-major, without gaps.
  void require_contiguous() const {
    ARCHLOAD_REQUIRE(is_contiguous(), "'%s' must be contiguous", name_);
  }

  // The same unless it has the other's shape.
  void require_shape_of(const Tensor& other) const {
    bool same = ndim() == other.ndim();
    for (int axis = 0; same && axis < ndim(); ++axis) {
      same = raw_->shape[axis] == other.raw_->shape[axis];
    }
    ARCHLOAD_REQUIRE(same, "'%s' must have the shape of '%s', %s, not %s", name_, other.name_,
                     other.shape_text().text, shape_text().text);
  }

  // As in require_shape({kAnySize, 3}).
  template <int kNdim>
  void require_shape(const int64_t (&wanted)[kNdim]) const {
    bool same = ndim() == kNdim;
    for (int axis = 0; same && axis < kNdim; ++axis) {
      same = wanted[axis] == kAnySize || wanted[axis] == raw_->shape[axis];
    }
    ARCHLOAD_REQUIRE(same, "'%s' must have shape %s, not %s", name_, text_of(wanted, kNdim).text,
                     shape_text().text);
  }

  // The other's dtype and shape.
  void require_like(const Tensor& other) const {
    require_dtype(other.dtype());
    require_shape_of(other);
  }

 private:
  static ShapeText text_of(const int64_t* sizes, int count) {
    ShapeText shape{"["};
    size_t length = 1;
    for (int axis = 0; axis < count && axis < ARCHLOAD_MAX_DIMS; ++axis) {
      length +=
          static_cast<size_t>(snprintf(shape.text + length, sizeof shape.text - length,
                                       sizes[axis] == kAnySize ? "%sany" : "%s%lld",
                                       axis == 0 ? "" : ", ", static_cast<long long>(sizes[axis])));
    }
    shape.text[length] = ']';
    return shape;
  }

  int checked_axis(int axis) const {
    ARCHLOAD_REQUIRE(axis >= -ndim() && axis < ndim(), "'%s' has shape %s, with no axis %d", name_,
                     shape_text().text, axis);
    return axis < 0 ? axis + ndim() : axis;
  }

  const archload_tensor* raw_ = nullptr;
  const char* name_ = "";
};

// A tensor that the op writes, and may also read. An output holds anything at first.
class MutableTensor : public Tensor {
 public:
  using Tensor::Tensor;

  // As for a Tensor, but writable.
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the writable form of the same
  void* data() const { return raw().data; }

  template <class T>
  T* data() const {
    require_dtype(DTypeOf<T>::value);
    return static_cast<T*>(raw().data);
  }

  // As for a Tensor, but writable.
  template <class T>
  T* dense() const {
    require_contiguous();
    return data<T>();
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the writable form of the same
  DensePointer<MutableTensor> dense() const { return {*this}; }
};

// An output whose size depends on the data, declared with `?` in ARCHLOAD_RETURNS.
class DeferredTensor {
 public:
  DeferredTensor(const archload_frame* frame, uint32_t position, const char* name)
      : frame_(frame), position_(position), name_(name) {}

  // Once in every call, as in allocate({count, 2}).
  template <int kNdim>
  MutableTensor allocate(const int64_t (&shape)[kNdim]) const {
    return allocate(shape, kNdim);
  }

  MutableTensor allocate(const int64_t* shape, int ndim) const {
    const archload_tensor* tensor = nullptr;
    const archload_status status = frame_->allocate_output(frame_, position_, shape, ndim, &tensor);
    if (status != ARCHLOAD_OK) fail(status, "could not allocate '%s'", name_);
    return {tensor, name_};
  }

 private:
  const archload_frame* frame_;
  uint32_t position_;
  const char* name_;
};

// A list argument: Ints, Floats, Tensors or MutableTensors.
template <class T>
class List {
 public:
  // For range-based loops.
  struct Iterator {
    const List* list;
    int64_t index;

    T operator*() const { return (*list)[index]; }
    void operator++() { ++index; }
    bool operator!=(const Iterator& other) const { return index != other.index; }
  };

  List() = default;
  List(const archload_list& raw, const char* name) : raw_(raw), name_(name) {}

  // The argument's name, for messages.
  const char* name() const { return name_; }
  // The number of items.
  int64_t size() const { return raw_.count; }
  // Whether it has no items.
  bool empty() const { return raw_.count == 0; }
  // For a range-based loop.
  Iterator begin() const { return {this, 0}; }
  // Past the last item.
  Iterator end() const { return {this, size()}; }

  T operator[](int64_t index) const {
    ARCHLOAD_REQUIRE(index >= 0 && index < size(), "'%s' has %lld items, and so no item %lld",
                     name_, static_cast<long long>(size()), static_cast<long long>(index));
    if constexpr (__is_class(T)) {
      return {static_cast<const archload_value*>(raw_.items)[index].as.tensor, name_};
    } else {
      return data()[index];
    }
  }

  // The items of a list of numbers.
  const T* data() const {
    static_assert(!__is_class(T), "only a list of numbers is an array");
    return static_cast<const T*>(raw_.items);
  }

 private:
  archload_list raw_{};
  const char* name_ = "";
};

// The schema's int[], float[], Tensor[] and Tensor[]!.
using Ints = List<int64_t>;
using Floats = List<double>;
using Tensors = List<Tensor>;
using MutableTensors = List<MutableTensor>;

// An argument that may be None.
template <class T>
class Optional {
 public:
  Optional() = default;
  Optional(T value) : value_(value), present_(true) {}

  // False for None.
  bool has_value() const { return present_; }
  explicit operator bool() const { return present_; }
  // The value, or `fallback` for None.
  T value_or(T fallback) const { return present_ ? value_ : fallback; }
  const T* operator->() const { return &**this; }

  const T& operator*() const {
    if (!present_) fail(ARCHLOAD_OP_FAILED, "the op used an optional argument that is None");
    return value_;
  }

 private:
  T value_{};
  bool present_ = false;
};

// The first parameter of every op. On a GPU, `device()` is already the current CUDA device.
class Context {
 public:
  explicit Context(const archload_frame* frame) : frame_(frame) {}

  // The device that the call runs on.
  Device device() const { return frame_->device; }
  // False for the CPU.
  bool on_gpu() const { return frame_->device.type == ARCHLOAD_DEVICE_CUDA; }
  // The memory that ARCHLOAD_SCRATCH asked for, on that device.
  void* scratch() const { return frame_->scratch; }
  // Its size, which is at least what was asked for.
  uint64_t scratch_bytes() const { return frame_->scratch_bytes; }
  // The cudaStream_t to launch on.
  CUstream_st* stream() const { return static_cast<CUstream_st*>(frame_->stream); }

  // What the ARCHLOAD_INIT function returned for this device.
  template <class State>
  State& state() const {
    if (frame_->state == nullptr) fail(ARCHLOAD_OP_FAILED, "no state: ARCHLOAD_INIT made none");
    return *static_cast<State*>(frame_->state);
  }

 private:
  const archload_frame* frame_;
};

}  // namespace archload
