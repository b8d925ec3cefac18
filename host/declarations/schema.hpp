// An op's schema: "scale(Tensor! out, Tensor input, float factor=2, Tensor? bias=None)".
#pragma once

#include <archload/types.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "declarations/backward.hpp"
#include "declarations/returns.hpp"

namespace archload::host {

// Any value but a tensor. A list of tensors is empty.
struct Literal {
  uint32_t tag = ARCHLOAD_VALUE_NONE;
  int64_t integer = 0;
  double real = 0;
  std::string string{};
  archload_dtype dtype{};
  std::vector<int64_t> integers{};
  std::vector<double> reals{};

  bool operator==(const Literal&) const = default;

  // Borrows from this literal and, if it is a list, from `list`.
  archload_value value(archload_list& list) const;
};

struct SchemaArg {
  std::string name;
  uint32_t tag = ARCHLOAD_VALUE_NONE;
  bool written = false;
  bool optional = false;
  std::optional<Literal> default_value;
  bool keyword_only = false;

  bool operator==(const SchemaArg&) const = default;
  bool holds_tensors() const {
    return tag == ARCHLOAD_VALUE_TENSOR || tag == ARCHLOAD_VALUE_TENSOR_LIST;
  }
};

// What a tensor becomes under a framework's autocast.
struct Cast {
  size_t position = 0;
  std::optional<archload_dtype> dtype{};  // none: the one that autocast was given
};

struct Schema {
  std::string name;
  std::string text;
  std::vector<SchemaArg> args;
  uint32_t result_tag = ARCHLOAD_VALUE_NONE;
  // Why this host cannot call the op, which may come from a newer release. The rest is then empty.
  std::string unreadable{};

  // From the op's other records.
  std::vector<DeclaredOutput> outputs{};
  std::string backward{};
  std::vector<BackwardArg> backward_args{};
  std::vector<Cast> casts{};
  std::string doc{};
  bool gpu_only = false;
  bool may_decline = false;
  bool takes_any_strides = false;
  bool has_side_effects = false;
  bool is_random = false;
  bool is_nondeterministic = false;
  // The places of the arguments through which a framework steers such ops.
  std::optional<size_t> seed{};
  std::optional<size_t> deterministic{};

  // Whether a call matters beyond what it makes of its arguments, so that no compiler may drop it.
  bool must_be_kept() const;

  std::optional<size_t> position_of(std::string_view arg) const;
  // Null if that argument is not among the outputs.
  const DeclaredOutput* output_at(size_t position) const;
};

// A form or a word that a later release may define. Only its op fails.
class UnknownSyntax : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// These throw HostError for what is wrong in any release.
Schema parse_schema(std::string_view text);
// `text` spelt as in Python or C++, as a value for `arg`.
Literal parse_literal(std::string_view text, const SchemaArg& arg);

// Splits at the commas that are outside quotes and brackets.
std::vector<std::string_view> split_arguments(std::string_view text);

// By its name or its short name.
std::optional<archload_dtype> dtype_named(std::string_view name);

// "Tensor", "int", ...
const char* type_name(uint32_t tag);

// Whether a call that fits the shorter schema means the same under both.
bool compatible(const Schema& a, const Schema& b);

}  // namespace archload::host
