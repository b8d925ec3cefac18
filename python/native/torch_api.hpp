// What a call asks PyTorch, through callables that archload._torch.private looks up once.
#pragma once

#include "bindings.hpp"

namespace archload::python {

class TorchApi {
 public:
  // Whether a tracer, a mode, autocast or the profiler must see each op.
  bool is_watching(nb::handle any_tensor) const;
  bool must_be_deterministic() const;
  bool is_grad_enabled() const;
  bool requires_grad(nb::handle tensor) const;
  // Tells autograd that a tensor, or each in a list, has changed. Anything else is ignored.
  void note_written(nb::handle value) const;

  // The method for a call that needs gradients. Looking it up by a C string would show in its time.
  const nb::object gradient_route_name;

 private:
  // A module's variable, whose value may change.
  struct Variable {
    explicit Variable(nb::handle place);  // the module and the name
    nb::handle value() const;

    nb::object globals;
    nb::object name;
  };

  explicit TorchApi(const nb::object& hooks);
  friend const TorchApi& torch_api();

  Variable forward_mode_level_;
  Variable is_profiling_;
  nb::object has_torch_function_;
  nb::object is_tracing_or_autocasting_;
  nb::object must_be_deterministic_;
  nb::object is_grad_enabled_;
  nb::object requires_grad_name_;
  nb::object increment_versions_;
};

// Only once a tensor of PyTorch has turned up. Needs the GIL.
const TorchApi& torch_api();

}  // namespace archload::python
