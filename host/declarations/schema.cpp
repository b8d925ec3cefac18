#include "declarations/schema.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"

namespace archload::host {
namespace {

constexpr const char* kTypeNames[] = {"None",   "bool",  "int",   "float",   "str",
                                      "Tensor", "dtype", "int[]", "float[]", "Tensor[]"};

template <class Number>
bool parse_whole(std::string_view text, Number& number) {
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && stop == text.data() + text.size();
}

bool parse_real(std::string_view text, double& real) {
  return parse_whole(text, real) && !std::isnan(real);
}

bool read_list(std::string_view text, Literal& list) {
  if (!text.starts_with('[') || !text.ends_with(']')) return false;
  for (const std::string_view item : split_arguments(text.substr(1, text.size() - 2))) {
    const bool is_read = list.tag == ARCHLOAD_VALUE_INT_LIST
                             ? parse_whole(item, list.integers.emplace_back())
                             : parse_real(item, list.reals.emplace_back());
    if (!is_read || list.tag == ARCHLOAD_VALUE_TENSOR_LIST) return false;
  }
  return true;
}

bool read_literal(std::string_view text, Literal& literal) {
  switch (literal.tag) {
    case ARCHLOAD_VALUE_BOOL:
      literal.integer = text == "True" || text == "true" ? 1 : 0;
      return literal.integer == 1 || text == "False" || text == "false";
    case ARCHLOAD_VALUE_INT:
      return parse_whole(text, literal.integer);
    case ARCHLOAD_VALUE_FLOAT:
      return parse_real(text, literal.real);
    case ARCHLOAD_VALUE_STRING:
      if (text.size() < 2 || (text[0] != '"' && text[0] != '\'')) return false;
      literal.string = text.substr(1, text.size() - 2);
      return text.find(text[0], 1) == text.size() - 1;
    case ARCHLOAD_VALUE_DTYPE:
      literal.dtype = dtype_named(text).value_or(archload_dtype{});
      return literal.dtype.bits != 0;
    case ARCHLOAD_VALUE_INT_LIST:
    case ARCHLOAD_VALUE_FLOAT_LIST:
    case ARCHLOAD_VALUE_TENSOR_LIST:
      return read_list(text, literal);
    default:
      return false;
  }
}

SchemaArg parse_arg(std::string_view text) {
  const size_t equals = text.find('=');
  const std::string_view declared = trim(text.substr(0, equals));
  const std::string_view spelt_type = declared.substr(0, declared.find(' '));
  const std::string_view name = trim(declared.substr(spelt_type.size()));
  if (!is_identifier(name)) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "{} is not a type and a name", in_quotes(text));
  }
  SchemaArg arg;
  arg.name = name;
  std::string_view type = spelt_type;
  arg.optional = type.ends_with('?');
  if (arg.optional) type.remove_suffix(1);
  arg.written = type == "Tensor!" || type == "Tensor[]!";
  if (arg.written) type.remove_suffix(1);
  for (uint32_t tag = ARCHLOAD_VALUE_BOOL; tag < std::size(kTypeNames); ++tag) {
    if (type == kTypeNames[tag]) arg.tag = tag;
  }
  if (arg.tag == ARCHLOAD_VALUE_NONE) {
    throw UnknownSyntax(fmt::format("the type {} is unknown", in_quotes(spelt_type)));
  }
  if (equals == std::string_view::npos) return arg;
  const std::string_view given = trim(text.substr(equals + 1));
  if (arg.tag == ARCHLOAD_VALUE_DTYPE && given != "None" && !dtype_named(given)) {
    throw UnknownSyntax(fmt::format("the dtype {} is unknown", in_quotes(given)));
  }
  arg.default_value = parse_literal(given, arg);
  return arg;
}

uint32_t parse_result(std::string_view text) {
  if (text.empty()) return ARCHLOAD_VALUE_NONE;
  for (const uint32_t tag : {ARCHLOAD_VALUE_BOOL, ARCHLOAD_VALUE_INT, ARCHLOAD_VALUE_FLOAT}) {
    if (text.starts_with("->") && trim(text.substr(2)) == kTypeNames[tag]) return tag;
  }
  throw UnknownSyntax(fmt::format("the ending {} is unknown", in_quotes(text)));
}

void parse_args(std::string_view text, Schema& schema) {
  bool keyword_only = false;
  const std::vector<std::string_view> pieces = split_arguments(text);
  schema.args.reserve(std::min<size_t>(pieces.size(), ARCHLOAD_MAX_ARGS));
  for (const std::string_view piece : pieces) {
    if (piece == "*") {
      keyword_only = true;
      continue;
    }
    if (schema.args.size() == ARCHLOAD_MAX_ARGS) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "it has more than {} arguments", int{ARCHLOAD_MAX_ARGS});
    }
    SchemaArg arg = parse_arg(piece);
    if (schema.position_of(arg.name)) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "it names {} twice", arg.name);
    }
    arg.keyword_only = keyword_only;
    schema.args.push_back(std::move(arg));
  }
}

}  // namespace

archload_value Literal::value(archload_list& list) const {
  archload_value value{tag, 0, {integer}};
  if (tag == ARCHLOAD_VALUE_FLOAT) value.as.real = real;
  if (tag == ARCHLOAD_VALUE_STRING) value.as.string = string.c_str();
  if (tag == ARCHLOAD_VALUE_DTYPE) value.as.dtype = dtype;
  if (tag == ARCHLOAD_VALUE_FLOAT_LIST) {
    value.as.list = &(list = {std::ssize(reals), reals.data()});
  } else if (tag == ARCHLOAD_VALUE_INT_LIST || tag == ARCHLOAD_VALUE_TENSOR_LIST) {
    value.as.list = &(list = {std::ssize(integers), integers.data()});
  }
  return value;
}

bool Schema::must_be_kept() const {
  const bool only_checks =
      result_tag == ARCHLOAD_VALUE_NONE && std::ranges::none_of(args, &SchemaArg::written);
  return has_side_effects || only_checks || (is_random && !seed);
}

std::optional<size_t> Schema::position_of(std::string_view arg) const {
  for (size_t position = 0; position < args.size(); ++position) {
    if (args[position].name == arg) return position;
  }
  return std::nullopt;
}

const DeclaredOutput* Schema::output_at(size_t position) const {
  for (const DeclaredOutput& output : outputs) {
    if (output.position == position) return &output;
  }
  return nullptr;
}

std::optional<archload_dtype> dtype_named(std::string_view name) {
  for (const NamedDType& known : kNamedDTypes) {
    if (name == known.short_name || name == known.name) return known.dtype;
  }
  return std::nullopt;
}

const char* type_name(uint32_t tag) {
  return tag < std::size(kTypeNames) ? kTypeNames[tag] : "a value of unknown type";
}

Literal parse_literal(std::string_view text, const SchemaArg& arg) {
  if (text == "None" && arg.optional) return {};
  Literal literal{.tag = arg.tag};
  if (!read_literal(text, literal)) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "{} is not a value for {} {}", in_quotes(text),
         type_name(arg.tag), arg.name);
  }
  return literal;
}

std::vector<std::string_view> split_arguments(std::string_view text) {
  std::vector<std::string_view> pieces;
  if (trim(text).empty()) return pieces;
  size_t start = 0;
  char quote = 0;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == '[' || c == '(') {
      ++depth;
    } else if (c == ']' || c == ')') {
      --depth;
    } else if (c == ',' && depth <= 0) {
      pieces.push_back(trim(text.substr(start, at - start)));
      start = at + 1;
    }
  }
  pieces.push_back(trim(text.substr(start)));
  return pieces;
}

Schema parse_schema(std::string_view text) {
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  if (close == std::string_view::npos || close < open || !is_identifier(text.substr(0, open))) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "it is not of the form name(arguments)");
  }
  Schema schema{std::string(text.substr(0, open)), std::string(text), {}};
  try {
    schema.result_tag = parse_result(trim(text.substr(close + 1)));
    parse_args(text.substr(open + 1, close - open - 1), schema);
  } catch (const UnknownSyntax& unknown) {
    return {.name = schema.name, .text = schema.text, .args = {}, .unreadable = unknown.what()};
  }
  return schema;
}

bool compatible(const Schema& a, const Schema& b) {
  if (!a.unreadable.empty() || !b.unreadable.empty()) return true;  // it cannot be called
  if (a.result_tag != b.result_tag) return false;
  if (a.args.size() > b.args.size()) return compatible(b, a);
  const auto [unmatched, extra] = std::mismatch(a.args.begin(), a.args.end(), b.args.begin());
  return unmatched == a.args.end() && std::all_of(extra, b.args.end(), [](const SchemaArg& arg) {
           return arg.default_value.has_value();
         });
}

}  // namespace archload::host
