// What a call asks PyTorch, through callables that archload._torch_hooks looks up once.
#pragma once

#include "bindings.hpp"

namespace archload::python {

class TorchApi {
 public:
  // Whether a tracer or a dispatch mode must see each op.
  bool is_watched(nb::handle any_tensor) const;
  bool is_grad_enabled() const;
  bool requires_grad(nb::handle tensor) const;
  // Tells autograd that a tensor, or each in a list, has changed. Anything else is ignored.
  void note_written(nb::handle value) const;

 private:
  // A module's variable, whose value may change.
  struct Variable {
    Variable(nb::handle module, const char* variable);
    nb::handle value() const;

    nb::object globals;
    nb::object name;
  };

  explicit TorchApi(const nb::object& hooks);
  friend const TorchApi& torch_api();

  Variable is_in_dispatch_mode_;
  Variable forward_mode_level_;
  nb::object dispatch_mode_count_;
  nb::object numel_;
  nb::object is_grad_enabled_;
  nb::object requires_grad_name_;
  nb::object increment_versions_;
};

// Only once a tensor of PyTorch has turned up. Needs the GIL.
const TorchApi& torch_api();

}  // namespace archload::python
