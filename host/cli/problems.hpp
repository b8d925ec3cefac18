// Printing a list of problems.
#pragma once

#include "base/problem.hpp"
#include "cli/output.hpp"

namespace archload::host::cli {

inline Json problems_json(const std::vector<Problem>& problems) {
  Json json = Json::array();
  for (const Problem& problem : problems) {
    json.push_back({{"code", problem.code},
                    {"severity", severity_name(problem.severity)},
                    {"detail", problem.detail}});
  }
  return json;
}

inline void print_problems(const std::vector<Problem>& problems) {
  print_line("Problems:{}", problems.empty() ? " none" : "");
  for (const Problem& problem : problems) {
    print_line("  {} ({}): {}", severity_name(problem.severity), problem.code, problem.detail);
  }
}

}  // namespace archload::host::cli
