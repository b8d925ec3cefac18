// How an extension differs from the PyTorch in use. Nothing here calls PyTorch or Python.
#pragma once

#include <optional>
#include <string>

#include "base/verdict.hpp"
#include "dependencies/chain.hpp"

namespace archload::host {

// When a library is missing because PyTorch is not loaded, is for other devices, is for another
// CUDA, or is of another version.
std::optional<Judgement> blame_pytorch_for_library(const DependencyChain& chain);

// When the symbol is PyTorch's own.
std::optional<Judgement> blame_pytorch_for_symbol(const DependencyChain& chain,
                                                  const std::string& symbol);

}  // namespace archload::host
