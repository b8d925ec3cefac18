#include "declarations/returns.hpp"

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "declarations/schema.hpp"

namespace archload::host {
namespace {

// These bound the recursion of parsing and of evaluating.
constexpr size_t kMostOutputBytes = 512;
constexpr int kMostNesting = 16;

Term combine(Term::Kind kind, Term left, Term right) {
  Term term{kind};
  term.operands.push_back(std::move(left));
  term.operands.push_back(std::move(right));
  return term;
}

// Reads one output's declaration, by recursive descent.
class OutputParser {
 public:
  OutputParser(std::string_view text, const Schema& schema) : rest_(text), schema_(schema) {}

  DeclaredOutput parse() {
    const std::string_view name = word();
    output_.position = position_of(name);
    const SchemaArg& arg = schema_.args[output_.position];
    if (arg.tag != ARCHLOAD_VALUE_TENSOR || !arg.written) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "'{}' is not a tensor that the op writes", name);
    }
    expect("=");
    if (take_call("like")) {
      parse_like();
    } else {
      parse_dtype();
      parse_shape();
    }
    if (take_word("strided")) parse_layout();
    if (take_word("if")) parse_condition();
    if (take_word("by")) {
      expect("default");
      output_.by_default = true;
    }
    if (!rest_.empty()) unexpected();
    return std::move(output_);
  }

  // The arguments whose values the declaration needs.
  const std::vector<size_t>& arguments_read() const { return read_; }

 private:
  void parse_like() {
    const std::string_view start = rest_;
    const ArgReference model = tensor();
    output_.dtype_source = model;
    output_.dtype_text = text_since(start) + ".dtype";
    output_.shape_text = "*" + text_since(start) + ".shape";
    output_.shape = {
        {.kind = Sizes::Kind::kAxesOfTensor, .text = output_.shape_text, .arg = model}};
    expect(")");
  }

  void parse_dtype() {
    const std::string_view start = rest_;
    const std::string_view name = next_word();
    const std::optional<size_t> position = schema_.position_of(name);
    const bool has_attribute = trim(rest_.substr(name.size())).starts_with('.');
    if (position && schema_.args[*position].tag == ARCHLOAD_VALUE_DTYPE) {
      output_.dtype_source = {read(word())};
    } else if (position || has_attribute) {
      output_.dtype_source = tensor();
      expect(".");
      expect("dtype");
    } else if (const std::optional<archload_dtype> dtype = dtype_named(word())) {
      output_.dtype = *dtype;
    } else {
      throw UnknownSyntax(fmt::format("the dtype {} is unknown", in_quotes(name)));
    }
    output_.dtype_text = output_.dtype_source ? text_since(start) : dtype_name(output_.dtype);
  }

  void parse_shape() {
    expect("[");
    const std::string_view start = rest_;
    if (!rest_.starts_with(']')) {
      do {
        output_.shape.push_back(sizes());
      } while (take(","));
    }
    output_.shape_text = text_since(start);
    expect("]");
  }

  void parse_layout() {
    if (!take_word("as")) unexpected();
    const std::string_view start = rest_;
    output_.layout_source = tensor();
    output_.layout_text = " strided as " + text_since(start);
  }

  void parse_condition() {
    output_.condition = read(word());
    const SchemaArg& arg = schema_.args[*output_.condition];
    if (arg.tag != ARCHLOAD_VALUE_BOOL && !arg.optional) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "'{}' is neither a bool nor optional", arg.name);
    }
    if (!schema_.args[output_.position].optional || output_.is_deferred) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "only an optional tensor of known size can have an 'if'");
    }
  }

  Sizes sizes() {
    const std::string_view start = rest_;
    Sizes sizes;
    if (take("?")) {
      sizes.kind = Sizes::Kind::kFromData;
      output_.is_deferred = true;
    } else if (!take("*")) {
      sizes.term = sum();
    } else if (tag_of_next() == ARCHLOAD_VALUE_INT_LIST) {
      sizes.kind = Sizes::Kind::kItemsOfList;
      sizes.arg = {read(word())};
    } else {
      sizes.kind = Sizes::Kind::kAxesOfTensor;
      sizes.arg = tensor();
      expect(".");
      expect("shape");
      if (take("[")) {
        if (!rest_.starts_with(':')) sizes.first_axis = integer();
        expect(":");
        if (!rest_.starts_with(']')) sizes.end_axis = integer();
        expect("]");
      }
    }
    sizes.text = text_since(start);
    return sizes;
  }

  Term sum() {
    if (++nesting_ > kMostNesting) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "it nests more than {} deep", kMostNesting);
    }
    Term term = product();
    while (const auto kind =
               take_operator({{"+", Term::Kind::kAdd}, {"-", Term::Kind::kSubtract}})) {
      term = combine(*kind, std::move(term), product());
    }
    --nesting_;
    return term;
  }

  Term product() {
    Term term = factor();
    while (const auto kind = take_operator({{"*", Term::Kind::kMultiply},
                                            {"//", Term::Kind::kFloorDivide},
                                            {"/", Term::Kind::kFloorDivide},
                                            {"%", Term::Kind::kRemainder}})) {
      term = combine(*kind, std::move(term), factor());
    }
    return term;
  }

  Term factor() {
    if (take("(")) {
      Term term = sum();
      expect(")");
      return term;
    }
    if (!is_identifier(next_word())) return {.number = integer()};
    if (take_call("min")) return function_of_two(Term::Kind::kMin);
    if (take_call("max")) return function_of_two(Term::Kind::kMax);
    if (take_call("ceil_div")) return function_of_two(Term::Kind::kCeilDivide);
    if (take_call("len")) return length();
    if (trim(rest_.substr(next_word().size())).starts_with('(')) unexpected();
    const uint32_t tag = tag_of_next();
    if (tag == ARCHLOAD_VALUE_INT || tag == ARCHLOAD_VALUE_BOOL) {
      return {.kind = Term::Kind::kValue, .arg = {read(word())}};
    }
    if (tag == ARCHLOAD_VALUE_INT_LIST) {
      return {.kind = Term::Kind::kValue, .arg = {read(word()), subscript()}};
    }
    return fact_of_tensor();
  }

  Term function_of_two(Term::Kind kind) {
    Term left = sum();
    expect(",");
    Term term = combine(kind, std::move(left), sum());
    expect(")");
    return term;
  }

  Term length() {
    if (tag_of_next() < ARCHLOAD_VALUE_INT_LIST) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "'{}' is not a list", next_word());
    }
    Term term{.kind = Term::Kind::kLength, .arg = {read(word())}};
    expect(")");
    return term;
  }

  Term fact_of_tensor() {
    const ArgReference arg = tensor();
    expect(".");
    if (take_word("ndim")) return {.kind = Term::Kind::kNdim, .arg = arg};
    if (take_word("numel")) return {.kind = Term::Kind::kNumel, .arg = arg};
    expect("shape");
    return {.kind = Term::Kind::kSize, .number = subscript(), .arg = arg};
  }

  ArgReference tensor() {
    const uint32_t tag = tag_of_next();
    if (tag == ARCHLOAD_VALUE_TENSOR) return {read(word())};
    if (tag == ARCHLOAD_VALUE_TENSOR_LIST) return {read(word()), subscript()};
    fail(ARCHLOAD_INVALID_ARGUMENT, "'{}' is of type {}, which cannot stand there", next_word(),
         type_name(tag));
  }

  int64_t subscript() {
    expect("[");
    const int64_t index = integer();
    expect("]");
    return index;
  }

  int64_t integer() {
    int64_t number = 0;
    const auto [stop, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc()) unexpected();
    skip(static_cast<size_t>(stop - rest_.data()));
    return number;
  }

  size_t position_of(std::string_view name) const {
    if (!is_identifier(name)) unexpected();
    if (const std::optional<size_t> position = schema_.position_of(name)) return *position;
    fail(ARCHLOAD_INVALID_ARGUMENT, "the op has no argument '{}'", name);
  }

  size_t read(std::string_view name) { return read_.emplace_back(position_of(name)); }
  uint32_t tag_of_next() const { return schema_.args[position_of(next_word())].tag; }

  std::string_view next_word() const {
    const auto ends_word = [](char c) {
      return c != '_' && (c < '0' || c > '9') && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z');
    };
    const std::string_view word(rest_.begin(), std::ranges::find_if(rest_, ends_word));
    return word.substr(0, is_identifier(word.substr(0, 1)) ? word.size() : 0);
  }

  std::string_view word() {
    const std::string_view taken = next_word();
    skip(taken.size());
    return taken;
  }

  void skip(size_t length) {
    rest_.remove_prefix(length);
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  bool take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    skip(token.size());
    return true;
  }

  bool take_word(std::string_view wanted) { return next_word() == wanted && take(wanted); }

  bool take_call(std::string_view function) {
    return next_word() == function && trim(rest_.substr(function.size())).starts_with('(') &&
           take(function) && take("(");
  }

  std::optional<Term::Kind> take_operator(
      std::initializer_list<std::pair<std::string_view, Term::Kind>> operators) {
    for (const auto& [token, kind] : operators) {
      if (take(token)) return kind;
    }
    return std::nullopt;
  }

  void expect(std::string_view token) {
    if (!take(token)) unexpected();
  }

  [[noreturn]] void unexpected() const {
    if (rest_.empty()) fail(ARCHLOAD_INVALID_ARGUMENT, "it ends too soon");
    throw UnknownSyntax(
        fmt::format("what it returns is not understood from {} on", in_quotes(rest_)));
  }

  std::string text_since(std::string_view start) const {
    return std::string(trim(start.substr(0, start.size() - rest_.size())));
  }

  std::string_view rest_;
  const Schema& schema_;
  DeclaredOutput output_;
  std::vector<size_t> read_;
  int nesting_ = 0;
};

}  // namespace

std::vector<DeclaredOutput> parse_returns(std::string_view text, const Schema& schema) {
  std::vector<DeclaredOutput> outputs;
  std::vector<size_t> declared;
  std::vector<size_t> read;
  for (const std::string_view piece : split_arguments(text)) {
    if (piece.size() > kMostOutputBytes) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "an output takes more than {} bytes", kMostOutputBytes);
    }
    OutputParser parser(piece, schema);
    const size_t position = outputs.emplace_back(parser.parse()).position;
    if (contains(declared, position)) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "it names {} twice", schema.args[position].name);
    }
    declared.push_back(position);
    read.insert(read.end(), parser.arguments_read().begin(), parser.arguments_read().end());
  }
  for (const size_t position : declared) {
    if (!contains(read, position)) continue;
    fail(ARCHLOAD_INVALID_ARGUMENT, "'{}' is an output, so no output can depend on it",
         schema.args[position].name);
  }
  return outputs;
}

}  // namespace archload::host
