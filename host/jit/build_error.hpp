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

// The compiler rejected the code, so trying again would only give the same words.
class CompileError : public BuildError {
  using BuildError::BuildError;
};

}  // namespace archload::host
