// One overload of an op in PyTorch's dispatcher, and its schema there.
#pragma once

#include <string>
#include <vector>

#include "declarations/schema.hpp"

namespace archload::host::pytorch {

// It takes the op's arguments by position, and then those named here, in this order. It returns
// only tensors, as PyTorch's compiler needs of an op that writes: a scalar is a CPU tensor.
struct Form {
  const Schema* op;
  bool returns_outputs;  // rather than being passed them
  // A float64 tensor replaces the floats' values. A compiled graph can vary only a tensor.
  bool takes_floats;
  // A tensor that it claims to write, which ties the call to the ones before and after it.
  bool takes_order;
  bool takes_device;  // as it has no tensor
  // Last comes the key, since a boxed kernel is not told which op it was called for. Its name gives
  // its value: compiled code would pass a default by keyword, which takes a microsecond.

  bool is_passed(size_t position) const {
    return !returns_outputs || op->output_at(position) == nullptr;
  }

  // "rmsnorm_op.returning"
  std::string name() const;
  std::string schema(int64_t key) const;
};

std::vector<Form> forms_of(const Schema& op);

}  // namespace archload::host::pytorch
