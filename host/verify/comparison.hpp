// Running an op's examples everywhere, and comparing the results.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "verify/runners.hpp"

namespace archload::host {

struct Outcome {
  enum class Status { kReference, kOk, kFailed, kAbsent };

  const Runner* runner;
  Status status = Status::kOk;
  std::optional<double> error{};
  std::optional<double> seconds{};
  std::string detail{};
};

struct Comparison {
  std::string op;
  std::string example{};
  double tolerance = 0;
  std::vector<Outcome> outcomes{};
  std::string problem{};           // with the example itself
  std::string why_not_compared{};  // empty if it was

  bool failed() const;
};

// One for each of the op's examples, or one that says that it has none. Some runner has the op.
std::vector<Comparison> compare_op(const std::string& op, const std::vector<Runner>& runners);

}  // namespace archload::host
