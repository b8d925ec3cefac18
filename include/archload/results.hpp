// What an op returned to a C++ application.
#pragma once

#include <archload/archload.h>

#include <archload/report.hpp>
#include <archload/tensor_view.hpp>
#include <exception>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace archload {

// Gives memory on a device, which is freed through the pointer. It may throw.
using Allocator = std::function<std::shared_ptr<void>(Device device, uint64_t bytes)>;

// A tensor that was allocated for an op. It can be passed to the next.
struct Output {
  std::shared_ptr<void> memory;
  TensorView view;

  // The type of its elements.
  DType dtype() const { return view.raw().dtype; }
  // The size of each axis.
  std::vector<int64_t> shape() const {
    return {view.raw().shape, view.raw().shape + view.raw().ndim};
  }

  // Throws unless T is its element type.
  template <class T>
  T* data() const {
    if (dtype() != DTypeOf<T>::value) {
      throw Error(ARCHLOAD_INVALID_ARGUMENT, std::string("the output is ") + dtype_name(dtype()) +
                                                 ", not " + dtype_name(DTypeOf<T>::value));
    }
    return static_cast<T*>(memory.get());
  }
};

// The outputs that a call allocated, by their places in its declaration, and its scalar.
class Results {
 public:
  // Calls the op. An empty `allocator` serves the CPU alone.
  Results(const archload_op* op, const archload_value* args, size_t count,
          const archload_call_options& options, const Allocator& allocator) {
    Pending pending{*this, allocator, nullptr};
    const archload_allocator callback{sizeof callback, allocate, &pending};
    const archload_status status =
        archload_call_returning(op, args, count, &options, &callback, &scalar_);
    if (pending.failure) std::rethrow_exception(pending.failure);
    throw_if_failed(status);
  }

  // By its place in the op's declaration. False for one that the caller passed.
  bool has(size_t index) const { return index < outputs_.size() && outputs_[index].has_value(); }

  const Output& operator[](size_t index) const {
    if (has(index)) return *outputs_[index];
    throw Error(ARCHLOAD_INVALID_ARGUMENT, "the call allocated no output " + std::to_string(index));
  }

  // The int64_t, double or bool that the op returned.
  template <class T>
  T scalar() const {
    if (scalar_.tag != to_value(T{}).tag) {
      throw Error(ARCHLOAD_INVALID_ARGUMENT, "the op returned no scalar of that type");
    }
    if constexpr (std::is_floating_point_v<T>) return static_cast<T>(scalar_.as.real);
    return static_cast<T>(scalar_.as.integer);
  }

 private:
  struct Pending {
    Results& results;
    const Allocator& allocator;
    std::exception_ptr failure;
  };

  static std::shared_ptr<void> allocate_on_cpu(Device device, uint64_t bytes) {
    if (device.type != ARCHLOAD_DEVICE_CPU) {
      throw Error(ARCHLOAD_INVALID_ARGUMENT, "outputs on a GPU need returning(allocator)");
    }
    static constexpr std::align_val_t kAlignment{64};
    return {::operator new(bytes, kAlignment),
            [](void* memory) { ::operator delete(memory, kAlignment); }};
  }

  static archload_status allocate(void* context, uint32_t index, archload_tensor* tensor) noexcept {
    auto& [results, allocator, failure] = *static_cast<Pending*>(context);
    try {
      const std::vector<int64_t> shape(tensor->shape, tensor->shape + tensor->ndim);
      auto bytes = static_cast<uint64_t>(dtype_bytes(tensor->dtype));
      for (const int64_t size : shape) bytes *= static_cast<uint64_t>(size);
      std::shared_ptr<void> memory =
          allocator ? allocator(tensor->device, bytes) : allocate_on_cpu(tensor->device, bytes);
      tensor->data = memory.get();
      if (results.outputs_.size() <= index) results.outputs_.resize(index + 1);
      const std::vector<int64_t> strides(tensor->strides, tensor->strides + tensor->ndim);
      results.outputs_[index] =
          Output{std::move(memory),
                 TensorView(tensor->data, tensor->device, tensor->dtype, shape, strides)};
      return ARCHLOAD_OK;
    } catch (...) {
      failure = std::current_exception();
      return ARCHLOAD_OUT_OF_MEMORY;
    }
  }

  std::vector<std::optional<Output>> outputs_;
  archload_value scalar_{};
};

namespace detail {

template <>
struct Passed<Output> : Passed<TensorView> {
  explicit Passed(const Output& output) : Passed<TensorView>(output.view) {}
};

}  // namespace detail
}  // namespace archload
