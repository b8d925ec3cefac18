// Finding compilers, which starts none of them, and asking an nvcc what it is.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/target.hpp"
#include "cuda/layouts.hpp"

namespace archload::host {

struct CxxCompiler {
  Strings command;  // a path, and the words that follow it in a value such as "ccache g++"
  std::string via;

  std::string text() const { return join(command, " "); }
};

// The one that a variable names, else the first on PATH. Throws BuildError.
CxxCompiler find_cxx_compiler(bool for_nvcc);

// In order of preference. CUDACXX, when set, is the only one.
std::vector<Found> find_nvccs(const Strings& site_packages);

struct Nvcc {
  Found found;
  std::string problem{};  // why it does not run
  Version version{};
  std::vector<Version> gpus{};

  // "CUDA 13.0, for sm75 to sm121", or the problem.
  std::string text() const;
};

// Runs it.
Nvcc ask_nvcc(const Found& found);

// The options that variables give the compilers, whether or not there are any to take them.
Strings options_from_environment(bool for_nvcc);

// Changes whenever other compilers could be chosen, or the same ones could build differently.
std::string compilers_fingerprint(const CxxCompiler& cxx, const std::vector<Found>& nvccs);

}  // namespace archload::host
