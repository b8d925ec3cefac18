// Printing. Text from files is escaped here, whoever forgot to.
#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "base/json.hpp"
#include "base/text.hpp"

namespace archload::host::cli {

template <class... Args>
void print_line(fmt::format_string<Args...> format, Args&&... args) {
  std::puts(printable(fmt::format(format, std::forward<Args>(args)...)).c_str());
}

// The last column is not padded.
inline void print_table(const std::vector<Strings>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Strings& row : rows) {
    for (size_t column = 0; column + 1 < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size() + 1);
    }
  }
  for (const Strings& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += fmt::format(" {:<{}}", row[column], std::max<size_t>(widths[column], 2) - 1);
    }
    print_line(" {}", line);
  }
}

inline void print_text(const std::string& text) { std::puts(printable_lines(text).c_str()); }

inline void print_json(const Json& json) { std::puts(to_text(json).c_str()); }

}  // namespace archload::host::cli
