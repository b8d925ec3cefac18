// The Python arguments of one call as the host's values, with the stream that they imply.
#pragma once

#include <algorithm>
#include <forward_list>

#include "exports.hpp"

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

  // At most ARCHLOAD_MAX_ARGS times. The object must outlive this. Throws nb::python_error.
  void add(nb::handle object);

  const archload_value* values() const { return values_; }
  size_t count() const { return count_; }

  // The first GPU tensor, else the first tensor, else null. Its framework gives the stream, the
  // outputs and the scratch memory.
  const TensorType* leader() const { return leader_; }
  nb::handle leading_tensor() const { return leading_tensor_; }
  // Where the host will run the call; ARCHLOAD_DEVICE_ANY if nothing says.
  Device device() const { return device_.type != ARCHLOAD_DEVICE_ANY ? device_ : leader_device_; }
  void* stream();

  // Whether the test holds for any of PyTorch's tensors, those in lists too.
  template <class Test>
  bool any_torch_tensor(Test test) const {
    return std::any_of(torch_tensors_, torch_tensors_ + torch_count_, test) ||
           std::any_of(listed_torch_tensors_.begin(), listed_torch_tensors_.end(), test);
  }
  // Null if there is none.
  nb::handle first_torch_tensor() const {
    if (torch_count_ != 0) return torch_tensors_[0];
    return listed_torch_tensors_.empty() ? nullptr : listed_torch_tensors_[0];
  }

  bool has_torch_subclass() const { return has_torch_subclass_; }

 private:
  struct List {
    archload_list raw{};
    std::vector<int64_t> integers;
    std::vector<double> reals;
    std::vector<archload_value> values;
    std::vector<archload_tensor> tensors;
  };

  archload_value convert(nb::handle object);
  archload_value list_value(nb::handle sequence);
  void fill_with_tensors(List& list, const nb::tuple& items);
  archload_value borrow_tensor(nb::handle object, const TensorType& type, archload_tensor& tensor);

  Device device_;
  std::optional<void*> stream_;
  const TensorType* leader_ = nullptr;
  nb::handle leading_tensor_;
  Device leader_device_{};
  size_t count_ = 0;
  size_t torch_count_ = 0;
  bool has_torch_subclass_ = false;
  Exports exports_;
  std::forward_list<List> lists_;
  std::vector<PyObject*> listed_torch_tensors_;
  // Left uninitialised: zeroing them would cost more than the rest of a call.
  archload_value values_[ARCHLOAD_MAX_ARGS];
  archload_tensor tensors_[ARCHLOAD_MAX_ARGS];
  PyObject* torch_tensors_[ARCHLOAD_MAX_ARGS];
};

// By its long name. Throws nb::python_error.
DType dtype_named(nb::handle name);

// A str as UTF-8 that lives as long as it does.
const char* borrow_utf8(nb::handle text);

}  // namespace archload::python
