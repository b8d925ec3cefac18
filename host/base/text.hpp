// Small string helpers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace archload::host {

using Strings = std::vector<std::string>;

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);

// Keeps empty pieces, and trims none.
Strings split(std::string_view text, std::string_view separators);
// The trimmed, non-empty pieces of a list that someone typed.
Strings split_list(std::string_view text, std::string_view separators);
std::string join(const Strings& pieces, std::string_view separator);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// Decimal digits alone, at most nine.
std::optional<int> parse_number(std::string_view text);
// The numbers of "13.0.96", for ordering; empty unless it is all digits and dots.
std::vector<int> parse_dotted(std::string_view text);

bool is_identifier(std::string_view text);

// Whether a shell, and nvcc's splitting at commas, leave the text as it is.
bool is_plain(std::string_view text, std::string_view also_allowed = "");

// The choice that a slip or two of the fingers would turn into `typed`, ignoring case; or empty.
std::string closest_spelling(std::string_view typed, const Strings& choices);

// Escapes whatever a terminal could act on, and invalid UTF-8. All foreign text goes through this.
std::string printable(std::string_view text);
// The same, keeping line breaks.
std::string printable_lines(std::string_view text);
// Printable, between single quotes.
std::string in_quotes(std::string_view text);

std::string human_bytes(uint64_t bytes);
// "1 build", "2 builds"
std::string count_text(size_t count, std::string_view noun);

template <class Range, class Value>
bool contains(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

template <class Value>
void append_unique(std::vector<Value>& values, Value value) {
  if (!contains(values, value)) values.push_back(std::move(value));
}

}  // namespace archload::host
