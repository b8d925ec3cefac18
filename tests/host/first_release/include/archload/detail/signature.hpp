// Derives an op's schema and its argument checks from its C++ signature, at compile time.
#pragma once

#include <archload/plugin_args.hpp>

namespace archload::detail {

template <class T>
struct Param {
  static_assert(sizeof(T) == 0,
                "an op's parameters are Tensor, MutableTensor, bool, int64_t, double, const char*, "
                "or an archload::Optional of one");
};

template <class T>
struct Param<const T&> : Param<T> {};

template <uint32_t kTag>
struct TaggedParam {
  static constexpr bool kOptional = false;
  static bool accepts(const archload_value& value) { return value.tag == kTag; }
};

template <>
struct Param<Tensor> : TaggedParam<ARCHLOAD_VALUE_TENSOR> {
  static constexpr const char* kType = "Tensor";
  static Tensor get(const archload_value& value, const char* name) {
    return {value.as.tensor, name};
  }
};

template <>
struct Param<MutableTensor> : TaggedParam<ARCHLOAD_VALUE_TENSOR> {
  static constexpr const char* kType = "Tensor!";
  static MutableTensor get(const archload_value& value, const char* name) {
    return {value.as.tensor, name};
  }
};

template <>
struct Param<bool> : TaggedParam<ARCHLOAD_VALUE_BOOL> {
  static constexpr const char* kType = "bool";
  static bool get(const archload_value& value, const char*) { return value.as.integer != 0; }
};

template <>
struct Param<int64_t> : TaggedParam<ARCHLOAD_VALUE_INT> {
  static constexpr const char* kType = "int";
  static int64_t get(const archload_value& value, const char*) { return value.as.integer; }
};

template <>
struct Param<double> : TaggedParam<ARCHLOAD_VALUE_FLOAT> {
  static constexpr const char* kType = "float";
  static double get(const archload_value& value, const char*) { return value.as.real; }
};

template <>
struct Param<const char*> : TaggedParam<ARCHLOAD_VALUE_STRING> {
  static constexpr const char* kType = "str";
  static const char* get(const archload_value& value, const char*) { return value.as.string; }
};

template <class T>
struct Param<Optional<T>> {
  static constexpr const char* kType = Param<T>::kType;
  static constexpr bool kOptional = true;
  static bool accepts(const archload_value& value) {
    return value.tag == ARCHLOAD_VALUE_NONE || Param<T>::accepts(value);
  }
  static Optional<T> get(const archload_value& value, const char* name) {
    if (value.tag == ARCHLOAD_VALUE_NONE) return {};
    return Param<T>::get(value, name);
  }
};

template <size_t kCapacity>
struct Text {
  char chars[kCapacity] = {};
};

template <size_t kCapacity>
struct Signature {
  Text<kCapacity> record;  // "op=" and the schema
  Text<kCapacity> names;   // the argument names, each NUL-terminated
  size_t name_offsets[ARCHLOAD_MAX_ARGS + 1] = {};
  size_t name_count = 0;
  size_t param_count = 0;

  constexpr const char* name(size_t index) const { return names.chars + name_offsets[index]; }
};

constexpr size_t append(char* to, size_t length, const char* text) {
  while (*text != '\0') to[length++] = *text++;
  return length;
}

// `args` is the author's list of names and defaults: "out, input, eps=1e-6".
template <size_t kOpLength, size_t kArgsLength, class... Params>
constexpr auto make_signature(void (*)(const Context&, Params...), const char (&op)[kOpLength],
                              const char (&args)[kArgsLength]) {
  static_assert(sizeof...(Params) <= ARCHLOAD_MAX_ARGS, "the op has too many parameters");
  constexpr size_t kLongestType = sizeof(", Tensor!? ");
  const char* const types[] = {Param<Params>::kType..., ""};
  const bool optional[] = {Param<Params>::kOptional..., false};

  Signature<kOpLength + kArgsLength + kLongestType * (sizeof...(Params) + 1)> signature;
  signature.param_count = sizeof...(Params);
  char* const record = signature.record.chars;
  size_t length = append(record, append(record, append(record, 0, "op="), op), "(");
  size_t names_length = 0;
  for (const char* next = args; *next != '\0';) {
    const size_t index = signature.name_count++;
    if (index == sizeof...(Params)) break;
    length = append(record, append(record, length, index == 0 ? "" : ", "), types[index]);
    length = append(record, length, optional[index] ? "? " : " ");
    signature.name_offsets[index] = names_length;
    bool in_default = false;
    for (char quote = 0; *next != '\0' && (quote != 0 || *next != ','); ++next) {
      if (quote == 0 && *next == ' ') continue;
      if (quote == 0 && (*next == '"' || *next == '\'')) {
        quote = *next;
      } else if (*next == quote) {
        quote = 0;
      }
      in_default = in_default || *next == '=';
      if (!in_default) signature.names.chars[names_length++] = *next;
      record[length++] = *next;
    }
    ++names_length;
    if (*next == ',') ++next;
  }
  append(record, length, ")");
  return signature;
}

// Hides where a name comes from, or GCC 12 warns that it lacks its NUL wherever an op prints it.
inline const char* opaque(const char* name) {
  __asm__("" : "+r"(name));
  return name;
}

template <class Wanted>
void check_arg(const archload_value& value, const char* name) {
  ARCHLOAD_REQUIRE(Param<Wanted>::accepts(value), "'%s' must be %s", name, Param<Wanted>::kType);
}

template <size_t... kIndex>
struct Indices {};
template <size_t kCount, size_t... kIndex>
struct CountTo : CountTo<kCount - 1, kCount - 1, kIndex...> {};
template <size_t... kIndex>
struct CountTo<0, kIndex...> : Indices<kIndex...> {};

template <class Names, class Result, class... Params, size_t... kIndex>
Result apply(Result (*function)(const Context&, Params...), [[maybe_unused]] const Names& names,
             const archload_frame* frame, Indices<kIndex...>) {
  ARCHLOAD_REQUIRE(frame->arg_count == sizeof...(Params), "takes %zu arguments, not %u",
                   sizeof...(Params), frame->arg_count);
  (check_arg<Params>(frame->args[kIndex], opaque(names.name(kIndex))), ...);
  return function(Context(frame),
                  Param<Params>::get(frame->args[kIndex], opaque(names.name(kIndex)))...);
}

// Checks the frame's arguments against the function's parameters, and calls it.
template <class Names, class Result, class... Params>
Result apply(Result (*function)(const Context&, Params...), const Names& names,
             const archload_frame* frame) {
  return detail::apply(function, names, frame, CountTo<sizeof...(Params)>{});
}

}  // namespace archload::detail
