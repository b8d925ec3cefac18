// How an application hands tensors and other values to an op.
#pragma once

#include <archload/types.hpp>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace archload {

// A shape or strides, from a braced list or a vector.
class Extents {
 public:
  Extents() = default;
  Extents(std::initializer_list<int64_t> values) : Extents(values.begin(), values.size()) {}
  Extents(const std::vector<int64_t>& values) : Extents(values.data(), values.size()) {}

  // The number of axes.
  int size() const { return size_; }
  // A value for each axis.
  int64_t* data() { return values_; }

 private:
  Extents(const int64_t* values, size_t count) : size_(static_cast<int>(count)) {
    if (count > ARCHLOAD_MAX_DIMS) throw std::invalid_argument("archload: too many dimensions");
    for (size_t axis = 0; axis < count; ++axis) values_[axis] = values[axis];
  }

  int64_t values_[ARCHLOAD_MAX_DIMS] = {};
  int size_ = 0;
};

// Describes memory that the application owns. Strides are in elements, row-major if left out.
// A view made from a pointer to const is never written.
class TensorView {
 public:
  // The dtype's type is deduced so that a braced shape can never be taken for one.
  template <class T, class D, class = std::enable_if_t<std::is_same_v<D, DType>>>
  TensorView(T* data, Device device, D dtype, const Extents& shape, const Extents& strides = {})
      : shape_(shape), strides_(strides) {
    if (strides.size() == 0) {
      int64_t stride = 1;
      for (int axis = shape.size() - 1; axis >= 0; --axis) {
        strides_.data()[axis] = stride;
        stride *= shape_.data()[axis];
      }
    } else if (strides.size() != shape.size()) {
      throw std::invalid_argument("archload: a tensor needs one stride for each dimension");
    }
    void* address = const_cast<void*>(static_cast<const void*>(data));
    raw_ = {address, device, shape.size(), dtype, shape_.data(), strides_.data(), 0};

    // An ill-formed view is left for the host to refuse, by its argument's name.
    bool well_formed = data != nullptr;
    for (int axis = 0; axis < shape.size(); ++axis) well_formed &= shape_.data()[axis] >= 0;
    if (well_formed) value_.flags |= ARCHLOAD_VALUE_WELL_FORMED;
    if (std::is_const_v<T>) value_.flags |= ARCHLOAD_VALUE_READ_ONLY;
    value_.as.tensor = &raw_;
  }

  template <class T>
  TensorView(T* data, Device device, const Extents& shape, const Extents& strides = {})
      : TensorView(data, device, DTypeOf<T>::value, shape, strides) {}

  TensorView(const TensorView& other) { *this = other; }
  TensorView& operator=(const TensorView& other) {
    if (this == &other) return *this;
    shape_ = other.shape_;
    strides_ = other.strides_;
    value_.flags = other.value_.flags;
    value_.as.tensor = &raw_;
    raw_ = other.raw_;
    raw_.shape = shape_.data();
    raw_.strides = strides_.data();
    return *this;
  }

  // The C struct behind it.
  const archload_tensor& raw() const { return raw_; }
  // As an argument for the C API.
  const archload_value& value() const { return value_; }

 private:
  archload_tensor raw_{};
  Extents shape_;
  Extents strides_;
  archload_value value_{ARCHLOAD_VALUE_TENSOR, 0, {}};
};

namespace detail {

template <class T, class = void>
inline constexpr bool kIsDLTensor = false;
template <class T>
inline constexpr bool kIsDLTensor<T, std::void_t<decltype(T::byte_offset), decltype(T::ndim)>> =
    sizeof(T) == sizeof(archload_tensor);

template <class T>
inline constexpr bool kIsOptional = false;
template <class T>
inline constexpr bool kIsOptional<std::optional<T>> = true;

}  // namespace detail

// The tagged form of an argument, which borrows from it. DLPack's DLTensor is accepted as it is.
template <class T>
archload_value to_value(const T& arg) {
  archload_value value{};
  if constexpr (std::is_same_v<T, archload_value>) {
    value = arg;
  } else if constexpr (std::is_same_v<T, TensorView>) {
    value = arg.value();
  } else if constexpr (detail::kIsDLTensor<T>) {
    value.tag = ARCHLOAD_VALUE_TENSOR;
    value.as.tensor = reinterpret_cast<const archload_tensor*>(&arg);
  } else if constexpr (std::is_same_v<T, DType>) {
    value.tag = ARCHLOAD_VALUE_DTYPE;
    value.as.dtype = arg;
  } else if constexpr (std::is_integral_v<T>) {
    value.tag = std::is_same_v<T, bool> ? ARCHLOAD_VALUE_BOOL : ARCHLOAD_VALUE_INT;
    value.as.integer = static_cast<int64_t>(arg);
  } else if constexpr (std::is_floating_point_v<T>) {
    value.tag = ARCHLOAD_VALUE_FLOAT;
    value.as.real = arg;
  } else if constexpr (std::is_same_v<T, std::nullopt_t> || std::is_null_pointer_v<T>) {
    value.tag = ARCHLOAD_VALUE_NONE;
  } else if constexpr (detail::kIsOptional<T>) {
    if (arg) value = to_value(*arg);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = to_value(arg.c_str());
  } else {
    static_assert(std::is_convertible_v<const T&, const char*>,
                  "an op takes TensorView, DLTensor, bool, numbers, strings, DType, std::nullopt, "
                  "and a std::vector of int64_t, double or tensors");
    value.tag = ARCHLOAD_VALUE_STRING;
    value.as.string = arg;
  }
  return value;
}

namespace detail {

// One argument for the length of a call. A list needs room beside its value.
template <class T>
struct Passed {
  explicit Passed(const T& arg) : value(to_value(arg)) {}

  archload_value value;
};

template <class Item>
struct Passed<std::vector<Item>> {
  explicit Passed(const std::vector<Item>& items)
      : list{static_cast<int64_t>(items.size()), items.data()} {
    value.as.list = &list;
    if constexpr (std::is_same_v<Item, int64_t>) {
      value.tag = ARCHLOAD_VALUE_INT_LIST;
    } else if constexpr (std::is_same_v<Item, double>) {
      value.tag = ARCHLOAD_VALUE_FLOAT_LIST;
    } else {
      static_assert(std::is_same_v<Item, TensorView> || kIsDLTensor<Item>,
                    "a list holds int64_t, double, TensorView or DLTensor");
      value.tag = ARCHLOAD_VALUE_TENSOR_LIST;
      tensors.reserve(items.size());
      for (const Item& item : items) tensors.push_back(to_value(item));
      list.items = tensors.data();
    }
  }
  Passed(const Passed&) = delete;
  Passed& operator=(const Passed&) = delete;

  archload_value value{};
  archload_list list;
  std::vector<archload_value> tensors;
};

// Calls `use` with the values of the arguments.
template <class Use, class... Args>
auto with_values(Use use, const Passed<Args>&... passed) {
  const archload_value values[] = {passed.value..., {}};
  return use(values, sizeof...(Args));
}

}  // namespace detail

}  // namespace archload
