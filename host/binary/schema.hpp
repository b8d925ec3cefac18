// An op's schema: "scale(Tensor! out, Tensor input, float factor=2, Tensor? bias=None)".
#pragma once

#include <archload/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace archload::host {

// Any value but a tensor.
struct Literal {
  uint32_t tag = ARCHLOAD_VALUE_NONE;
  int64_t integer = 0;
  double real = 0;
  std::string string{};

  bool operator==(const Literal&) const = default;

  // Borrows from this literal.
  archload_value value() const;
};

struct SchemaArg {
  std::string name;
  uint32_t tag = ARCHLOAD_VALUE_NONE;
  bool written = false;
  bool optional = false;
  std::optional<Literal> default_value;

  bool operator==(const SchemaArg&) const = default;
};

struct Schema {
  std::string name;
  std::string text;
  std::vector<SchemaArg> args;
};

// These throw HostError.
Schema parse_schema(std::string_view text);
// `text` spelt as in Python or C++, as a value for `arg`.
Literal parse_literal(std::string_view text, const SchemaArg& arg);

// Splits at the commas that are outside quotes and brackets.
std::vector<std::string_view> split_arguments(std::string_view text);

// "Tensor", "int", ...
const char* type_name(uint32_t tag);

// Whether a call that fits the shorter schema means the same under both.
bool compatible(const Schema& a, const Schema& b);

}  // namespace archload::host
