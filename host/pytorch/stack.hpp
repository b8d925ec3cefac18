// The arguments that PyTorch has put on a kernel's stack, as the host's values.
#pragma once

#include <forward_list>
#include <span>
#include <vector>

#include "pytorch/form.hpp"
#include "pytorch/shim.hpp"

namespace archload::host::pytorch {

// Owns what the stack pointed to, so the stack is free to take the results.
class StackArguments {
 public:
  // Takes all of it before anything can fail.
  StackArguments(const Form& form, const Word* stack);
  ~StackArguments();
  StackArguments(const StackArguments&) = delete;
  StackArguments& operator=(const StackArguments&) = delete;

  // One for each of the op's arguments. Throws ArgumentError.
  const archload_value* convert();
  // After that. ARCHLOAD_DEVICE_ANY leaves it to the tensors.
  archload_device named_device() const { return named_device_; }

 private:
  struct Taken {
    bool is_none;
    Word word;
  };

  struct List {
    archload_list raw{};
    std::vector<int64_t> integers;
    std::vector<double> reals;
    std::vector<archload_value> values;
    std::vector<archload_tensor> tensors;
  };

  void read_floats();
  archload_value convert_value(size_t position);
  archload_value convert_list(const SchemaArg& arg, void* list);
  double next_float(Word word);

  const Shim& shim_ = shim();
  const Form& form_;
  OwnedTensor floats_;
  OwnedTensor order_;
  Word device_ = 0;
  archload_device named_device_{};
  std::span<const double> floats_left_;
  std::forward_list<List> lists_;
  // Left uninitialised, as zeroing them would cost more than the rest.
  Taken taken_[ARCHLOAD_MAX_ARGS];
  archload_value values_[ARCHLOAD_MAX_ARGS];
  archload_tensor tensors_[ARCHLOAD_MAX_ARGS];
};

}  // namespace archload::host::pytorch
