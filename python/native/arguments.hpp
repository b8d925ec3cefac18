// The Python arguments of one call as the host's values, with the stream that they imply.
#pragma once

#include "tensor_type.hpp"

namespace archload::python {

// What Op.on fixed. The rest comes from the tensors.
struct Placement {
  Device device{};
  std::optional<void*> stream;
};

class Arguments {
 public:
  explicit Arguments(const Placement& placement)
      : device_(placement.device), stream_(placement.stream) {}
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;
  ~Arguments();

  // At most ARCHLOAD_MAX_ARGS times. The object must outlive this. Throws nb::python_error.
  void add(nb::handle object);

  const archload_value* values() const { return values_; }
  size_t count() const { return count_; }

  // The type of the first GPU tensor, else of the first tensor, else null. Its framework gives the
  // stream and the scratch memory.
  const TensorType* leader() const { return leader_; }

  void* stream();

 private:
  archload_value scalar_or_tensor(nb::handle object);
  archload_value borrow_tensor(nb::handle object, const TensorType& type);
  archload_tensor from_capsule(nb::handle object, const TensorType& type, uint64_t& flags);

  Device device_;
  std::optional<void*> stream_;
  const TensorType* leader_ = nullptr;
  bool leader_on_gpu_ = false;
  size_t count_ = 0;
  size_t capsule_count_ = 0;
  size_t shared_count_ = 0;
  // Left uninitialised: zeroing them would cost more than the rest of a call.
  archload_value values_[ARCHLOAD_MAX_ARGS];
  archload_tensor tensors_[ARCHLOAD_MAX_ARGS];
  PyObject* capsules_[ARCHLOAD_MAX_ARGS];
  dlpack::Versioned* shared_[ARCHLOAD_MAX_ARGS];
};

// A str as UTF-8 that lives as long as it does.
const char* borrow_utf8(nb::handle text);

}  // namespace archload::python
