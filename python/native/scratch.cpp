#include "scratch.hpp"

namespace archload::python {

void* Scratch::allocate(void* context, Device device, uint64_t bytes) noexcept try {
  auto& self = *static_cast<Scratch*>(context);
  if (bytes > INT64_MAX) return nullptr;
  const bool on_cpu = device.type == ARCHLOAD_DEVICE_CPU;
  return with_gil([&]() -> void* {
    try {
      if (self.type_ != nullptr && self.type_->api != nullptr && (on_cpu || !self.named_stream_)) {
        return self.from_exchange_api(device, static_cast<int64_t>(bytes));
      }
      return on_cpu ? self.on_cpu(bytes) : self.on_gpu(device, bytes);
    } catch (const nb::python_error& error) {
      self.failure_ = nb::str(error.value()).c_str();
      return nullptr;
    }
  });
} catch (const std::exception&) {
  return nullptr;
}

void* Scratch::from_exchange_api(Device device, int64_t bytes) {
  DLTensor like{nullptr, std::bit_cast<DLDevice>(device), 1, {kDLUInt, 8, 1}, &bytes, nullptr, 0};
  const auto keep_failure = [](void* context, const char* /*kind*/, const char* message) {
    static_cast<Scratch*>(context)->failure_ = message;
  };
  DLManagedTensorVersioned* made = nullptr;
  if (type_->api->managed_tensor_allocator(&like, &made, this, keep_failure) != 0) return nullptr;
  tensor_ = made;
  return static_cast<char*>(made->dl_tensor.data) + made->dl_tensor.byte_offset;
}

void* Scratch::on_cpu(uint64_t bytes) {
  owner_ = type_ != nullptr ? type_->framework.attr("allocate_on_cpu")(bytes) : nb::none();
  if (!owner_.is_none()) return to_pointer(owner_[0]);
  heap_ = std::malloc(bytes);
  return heap_;
}

void* Scratch::on_gpu(Device device, uint64_t bytes) {
  if (type_ == nullptr) {
    failure_ = "the call has no tensor whose framework could allocate it";
    return nullptr;
  }
  const nb::object stream =
      named_stream_ ? nb::cast(reinterpret_cast<uintptr_t>(*named_stream_)) : nb::none();
  owner_ = type_->framework.attr("allocate_on_gpu")(device.index, bytes, stream);
  return to_pointer(owner_[0]);
}

}  // namespace archload::python
