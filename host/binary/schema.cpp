#include "binary/schema.hpp"

#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"

namespace archload::host {
namespace {

constexpr const char* kTypeNames[] = {"None", "bool", "int", "float", "str", "Tensor"};

template <class Number>
bool parse_whole(std::string_view text, Number& number) {
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && stop == text.data() + text.size();
}

bool read_literal(std::string_view text, Literal& literal) {
  switch (literal.tag) {
    case ARCHLOAD_VALUE_BOOL:
      literal.integer = text == "True" || text == "true" ? 1 : 0;
      return literal.integer == 1 || text == "False" || text == "false";
    case ARCHLOAD_VALUE_INT:
      return parse_whole(text, literal.integer);
    case ARCHLOAD_VALUE_FLOAT:
      return parse_whole(text, literal.real) && !std::isnan(literal.real);
    case ARCHLOAD_VALUE_STRING:
      if (text.size() < 2 || (text[0] != '"' && text[0] != '\'')) return false;
      literal.string = text.substr(1, text.size() - 2);
      return text.find(text[0], 1) == text.size() - 1;
    default:
      return false;
  }
}

SchemaArg parse_arg(std::string_view text) {
  const size_t equals = text.find('=');
  const Strings words = split_list(text.substr(0, equals), " ");
  if (words.size() != 2 || !is_identifier(words[1])) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "{} is not a type and a name", in_quotes(text));
  }
  SchemaArg arg;
  arg.name = words[1];
  std::string_view type = words[0];
  arg.optional = type.ends_with('?');
  if (arg.optional) type.remove_suffix(1);
  arg.written = type == "Tensor!";
  if (arg.written) type.remove_suffix(1);
  for (uint32_t tag = ARCHLOAD_VALUE_BOOL; tag < std::size(kTypeNames); ++tag) {
    if (type == kTypeNames[tag]) arg.tag = tag;
  }
  if (arg.tag == ARCHLOAD_VALUE_NONE) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "the type {} is unknown to this host", in_quotes(words[0]));
  }
  if (equals != std::string_view::npos) {
    arg.default_value = parse_literal(trim(text.substr(equals + 1)), arg);
  }
  return arg;
}

}  // namespace

archload_value Literal::value() const {
  archload_value value{tag, 0, {integer}};
  if (tag == ARCHLOAD_VALUE_FLOAT) value.as.real = real;
  if (tag == ARCHLOAD_VALUE_STRING) value.as.string = string.c_str();
  return value;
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
  char closer = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (closer != 0) {
      if (c == closer) closer = 0;
    } else if (c == '"' || c == '\'') {
      closer = c;
    } else if (c == '[') {
      closer = ']';
    } else if (c == ',') {
      pieces.push_back(trim(text.substr(start, at - start)));
      start = at + 1;
    }
  }
  pieces.push_back(trim(text.substr(start)));
  return pieces;
}

Schema parse_schema(std::string_view text) {
  const size_t open = text.find('(');
  if (open == std::string_view::npos || !text.ends_with(')') ||
      !is_identifier(text.substr(0, open))) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "it is not of the form name(arguments)");
  }
  Schema schema{std::string(text.substr(0, open)), std::string(text), {}};
  const auto pieces = split_arguments(text.substr(open + 1, text.size() - open - 2));
  if (pieces.size() > ARCHLOAD_MAX_ARGS) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "it has more than {} arguments", int{ARCHLOAD_MAX_ARGS});
  }
  for (const std::string_view piece : pieces) {
    SchemaArg arg = parse_arg(piece);
    for (const SchemaArg& earlier : schema.args) {
      if (earlier.name == arg.name) fail(ARCHLOAD_INVALID_ARGUMENT, "it names {} twice", arg.name);
    }
    schema.args.push_back(std::move(arg));
  }
  return schema;
}

bool compatible(const Schema& a, const Schema& b) {
  if (a.args.size() > b.args.size()) return compatible(b, a);
  const auto [unmatched, extra] = std::mismatch(a.args.begin(), a.args.end(), b.args.begin());
  return unmatched == a.args.end() && std::all_of(extra, b.args.end(), [](const SchemaArg& arg) {
           return arg.default_value.has_value();
         });
}

}  // namespace archload::host
