// Why a source candidate could not be built.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "base/verdict.hpp"

namespace archload::host {

class BuildError : public std::runtime_error {
 public:
  // `detail` follows the source's path, as a judgement's does.
  BuildError(const std::string& detail, std::string remedy, std::string output = "",
             Verdict verdict = Verdict::kBuildFailed)
      : std::runtime_error(detail),
        judgement{verdict, detail, std::move(remedy), std::move(output)} {}

  Judgement judgement;
};

// The compiler was stopped or starved, so the same build may well work next time.
class PassingError : public BuildError {
  using BuildError::BuildError;
};

// The compilers are at fault, not the source, so others may work. `detail` follows nvcc's path.
class ToolchainError : public BuildError {
  using BuildError::BuildError;
};

// The same nvcc may work with another C++ compiler.
class HostCompilerError : public ToolchainError {
  using ToolchainError::ToolchainError;
};

}  // namespace archload::host
