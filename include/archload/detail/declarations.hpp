// Checks the names in ARCHLOAD_RETURNS and ARCHLOAD_BACKWARD at compile time. The host checks
// their grammar when it reads the manifest.
#pragma once

#include <archload/detail/signature.hpp>

namespace archload::detail {

struct Word {
  const char* begin;
  const char* end;

  constexpr bool is(const char* text) const {
    const char* next = begin;
    for (; next != end && *next == *text; ++next) ++text;
    return next == end && *text == '\0';
  }
};

constexpr bool is_letter(char c) {
  return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

constexpr Word word_at(const char* text) {
  const char* end = text;
  while (is_letter(*end) || (*end >= '0' && *end <= '9')) ++end;
  return {text, end};
}

// The signature's name_count if it has no such parameter.
template <class Names>
constexpr size_t position_of(const Names& signature, Word name) {
  size_t position = 0;
  while (position < signature.name_count && !name.is(signature.name(position))) ++position;
  return position;
}

constexpr bool is_reserved(Word word) {
  for (const NamedDType& known : kNamedDTypes) {
    if (word.is(known.name) || word.is(known.short_name)) return true;
  }
  const char* const words[] = {"like", "len", "min", "max", "ceil_div", "if", "by", "default"};
  for (const char* reserved : words) {
    if (word.is(reserved)) return true;
  }
  return false;
}

struct ReturnsFacts {
  bool names_are_known = true;
  bool outputs_are_written = true;
  bool unknown_sizes_are_deferred = true;
  bool relies_on_host = false;  // to check or to allocate a tensor
};

template <class Names>
constexpr ReturnsFacts study_returns(const Names& signature, const char* text) {
  ReturnsFacts facts;
  bool has_unknown_size[ARCHLOAD_MAX_ARGS + 1] = {};
  size_t output = signature.name_count;
  int checked_outputs = 0;
  for (char before = ','; *text != '\0';) {
    if (!is_letter(*text)) {
      if (*text == '?') has_unknown_size[output] = true;
      if (*text != ' ') before = *text;
      ++text;
      continue;
    }
    const Word word = word_at(text);
    const size_t position = position_of(signature, word);
    for (text = word.end; *text == ' ';) ++text;
    if (*text == '=') {
      output = position;
      ++checked_outputs;
      facts.outputs_are_written &= signature.roles[output] != Role::kInput;
    } else if (before == '.') {
      facts.names_are_known &=
          word.is("shape") || word.is("dtype") || word.is("ndim") || word.is("numel");
    } else if (word.is("by") && word_at(text).is("default")) {
      --checked_outputs;
    } else {
      facts.names_are_known &= position < signature.name_count || is_reserved(word);
    }
    before = *word.begin;
  }
  for (size_t position = 0; position < signature.name_count; ++position) {
    const bool deferred = signature.roles[position] == Role::kDeferred;
    facts.unknown_sizes_are_deferred &= deferred == has_unknown_size[position];
  }
  facts.relies_on_host = checked_outputs > 0;
  return facts;
}

template <class Forward, class Backward>
constexpr bool backward_names_match(const Forward& forward, const Backward& backward) {
  constexpr size_t kPrefix = sizeof "grad_" - 1;
  for (size_t position = 0; position < backward.name_count; ++position) {
    const Word name = word_at(backward.name(position));
    if (position_of(forward, name) < forward.name_count) continue;
    const bool is_gradient = name.end - name.begin > static_cast<ptrdiff_t>(kPrefix) &&
                             Word{name.begin, name.begin + kPrefix}.is("grad_");
    if (is_gradient ? position_of(forward, {name.begin + kPrefix, name.end}) == forward.name_count
                    : !backward.has_default[position]) {
      return false;
    }
  }
  return true;
}

}  // namespace archload::detail
