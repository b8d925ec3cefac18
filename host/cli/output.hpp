// Printing. Text from files is escaped here, whoever forgot to.
#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string>
#include <utility>

#include "base/json.hpp"
#include "base/text.hpp"

namespace archload::host::cli {

template <class... Args>
void print_line(fmt::format_string<Args...> format, Args&&... args) {
  std::puts(printable(fmt::format(format, std::forward<Args>(args)...)).c_str());
}

inline void print_text(const std::string& text) { std::puts(printable_lines(text).c_str()); }

inline void print_json(const Json& json) { std::puts(to_text(json).c_str()); }

}  // namespace archload::host::cli
