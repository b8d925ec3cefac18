// Which compilers to try for a target, in which order, and the image that each would make.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "binary/images.hpp"
#include "jit/compilers.hpp"

namespace archload::host {

inline constexpr const char* kNameAHostCompiler =
    "Name a C++ compiler that this nvcc supports in CUDAHOSTCXX.";

struct Toolchain {
  CxxCompiler cxx;
  // The rest is for a GPU.
  std::optional<Nvcc> nvcc{};
  Image image{};
  bool nvcc_picks_cxx = false;           // then `cxx` only links
  std::optional<Image> further_image{};  // for a build that is to serve later GPUs too

  // "nvcc 13.0" or "g++"
  std::string text() const;
  // The C++ compiler that nvcc runs.
  std::string host_compiler_text() const;
};

// Calls `use` with each toolchain that fits, best first, until a call throws no ToolchainError.
// Throws BuildError if none is left, with the reason for each.
void use_best_toolchain(const CxxCompiler& cxx, const std::vector<Found>& nvccs,
                        const Target& target, const std::function<void(const Toolchain&)>& use);

// A command that installs a whole toolkit for the target's GPU and driver, as far as it has them.
std::string toolkit_install_command(const Target& target);

}  // namespace archload::host
