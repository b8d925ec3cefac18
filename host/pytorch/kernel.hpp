// Runs one form of an op for PyTorch's dispatcher, with PyTorch's stream and memory.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "load/plugin.hpp"
#include "pytorch/form.hpp"
#include "pytorch/shim.hpp"

namespace archload::host::pytorch {

class Kernel {
 public:
  // The plugin and the form's schema must outlive this.
  Kernel(Plugin& plugin, const Form& form);

  // Replaces the arguments on the stack with the results. Throws HostError.
  void run(Word* stack) const;

 private:
  void call(Word* stack) const;

  const Form form_;
  const Op& op_;
  const std::string title_;
  std::vector<const char*> keywords_;
};

}  // namespace archload::host::pytorch
