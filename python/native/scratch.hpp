// One call's scratch memory, from the allocator of its tensors' framework.
#pragma once

#include <cstdlib>

#include "tensor_type.hpp"

namespace archload::python {

// It is freed as soon as the launch returns, which is safe because the frameworks hand a block out
// again only on the stream that it was allocated for.
class Scratch {
 public:
  // `named_stream` is the caller's, when that replaces the framework's current one.
  Scratch(const TensorType* type, std::optional<void*> named_stream)
      : type_(type), named_stream_(named_stream) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    dlpack::release(tensor_);
    std::free(heap_);
  }

  // The host's callback, with a Scratch as its context. Called without the GIL.
  static void* allocate(void* context, Device device, uint64_t bytes) noexcept;

  // Why `allocate` returned null, if the framework said.
  const std::string& failure() const { return failure_; }

 private:
  void* from_exchange_api(Device device, int64_t bytes);
  void* on_cpu(uint64_t bytes);
  void* on_gpu(Device device, uint64_t bytes);

  const TensorType* type_;
  std::optional<void*> named_stream_;
  DLManagedTensorVersioned* tensor_ = nullptr;
  void* heap_ = nullptr;
  nb::object owner_;
  std::string failure_;
};

}  // namespace archload::python
