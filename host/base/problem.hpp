// Something that a checking command found.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace archload::host {

// Only an error makes a command answer no.
enum class Severity { kWarning, kError };

constexpr const char* severity_name(Severity severity) {
  return severity == Severity::kError ? "error" : "warning";
}

struct Problem {
  std::string code;
  Severity severity;
  std::string detail;
};

inline bool has_error(const std::vector<Problem>& problems) {
  return std::any_of(problems.begin(), problems.end(),
                     [](const Problem& problem) { return problem.severity == Severity::kError; });
}

}  // namespace archload::host
