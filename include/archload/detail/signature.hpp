// Derives an op's schema and its argument checks from its C++ signature, at compile time.
#pragma once

#include <archload/plugin_args.hpp>

namespace archload::detail {

template <class T>
struct Param {
  static_assert(sizeof(T) == 0,
                "an op's parameters are Tensor, MutableTensor, bool, int64_t, double, const char*, "
                "DType, Ints, Floats, Tensors, MutableTensors, an archload::Optional of one, or "
                "DeferredTensor");
};

template <class A, class B>
inline constexpr bool kSame = false;
template <class A>
inline constexpr bool kSame<A, A> = true;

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

template <>
struct Param<DType> : TaggedParam<ARCHLOAD_VALUE_DTYPE> {
  static constexpr const char* kType = "dtype";
  static DType get(const archload_value& value, const char*) { return value.as.dtype; }
};

template <class T, uint32_t kTag>
struct ListParam : TaggedParam<kTag> {
  static List<T> get(const archload_value& value, const char* name) {
    return {*value.as.list, name};
  }
};

// Partial, so that only a plugin with lists pays for compiling them.
template <class T>
struct Param<List<T>> : ListParam<T, __is_class(T)      ? ARCHLOAD_VALUE_TENSOR_LIST
                                     : kSame<T, double> ? ARCHLOAD_VALUE_FLOAT_LIST
                                                        : ARCHLOAD_VALUE_INT_LIST> {
  static constexpr const char* kType = kSame<T, int64_t>  ? "int[]"
                                       : kSame<T, double> ? "float[]"
                                       : kSame<T, Tensor> ? "Tensor[]"
                                                          : "Tensor[]!";
  static_assert(kSame<T, int64_t> || kSame<T, double> || kSame<T, Tensor> ||
                    kSame<T, MutableTensor>,
                "a list is Ints, Floats, Tensors or MutableTensors");
};

template <>
struct Param<DeferredTensor> {
  static constexpr const char* kType = "Tensor!";
  static constexpr bool kOptional = false;
  static bool accepts(const archload_value&) { return true; }
};

template <class T>
struct Param<Optional<T>> {
  static_assert(!kSame<T, DeferredTensor>, "a DeferredTensor cannot be Optional");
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
template <size_t kOpLength, size_t kArgsLength, class Result, class... Params>
constexpr auto make_signature(Result (*)(const Context&, Params...), const char (&op)[kOpLength],
                              const char (&args)[kArgsLength]) {
  static_assert(sizeof...(Params) <= ARCHLOAD_MAX_ARGS, "the op has too many parameters");
  static_assert(
      kSame<Result, void> || kSame<Result, bool> || kSame<Result, int64_t> || kSame<Result, double>,
      "an op returns void, bool, int64_t or double. Tensors go in ARCHLOAD_RETURNS");
  constexpr size_t kLongestType = sizeof(", Tensor[]!? ");
  const char* const types[] = {Param<Params>::kType..., ""};
  const bool optional[] = {Param<Params>::kOptional..., false};

  Signature<kOpLength + kArgsLength + kLongestType * (sizeof...(Params) + 2)> signature;
  signature.param_count = sizeof...(Params);
  char* const record = signature.record.chars;
  size_t length = append(record, append(record, append(record, 0, "op="), op), "(");
  size_t names_length = 0;
  const char* separator = "";
  for (const char* next = args; *next != '\0'; separator = ", ") {
    while (*next == ' ') ++next;
    length = append(record, length, separator);
    if (*next == '*') {
      record[length++] = *next++;
      while (*next == ' ' || *next == ',') ++next;
      continue;
    }
    const size_t index = signature.name_count++;
    if (index == sizeof...(Params)) break;
    length = append(record, append(record, length, types[index]), optional[index] ? "? " : " ");
    signature.name_offsets[index] = names_length;
    bool in_default = false;
    for (char closer = 0; *next != '\0' && (closer != 0 || *next != ','); ++next) {
      if (closer == 0 && *next == ' ') continue;
      if (closer == 0 && (*next == '"' || *next == '\'' || *next == '[')) {
        closer = *next == '[' ? ']' : *next;
      } else if (*next == closer) {
        closer = 0;
      }
      in_default = in_default || *next == '=';
      if (!in_default) signature.names.chars[names_length++] = *next;
      record[length++] = *next;
    }
    ++names_length;
    if (*next == ',') ++next;
  }
  length = append(record, length, ")");
  if constexpr (!kSame<Result, void>) {
    append(record, append(record, length, " -> "), Param<Result>::kType);
  }
  return signature;
}

// Hides where a name comes from, or GCC 12 warns that it lacks its NUL wherever an op prints it.
inline const char* opaque(const char* name) {
#ifdef __GNUC__
  __asm__("" : "+r"(name));
#endif
  return name;
}

template <class Wanted>
void check_arg(const archload_value& value, const char* name) {
  ARCHLOAD_REQUIRE(Param<Wanted>::accepts(value), "'%s' must be %s", name, Param<Wanted>::kType);
}

template <class Wanted>
auto get_arg(const archload_frame* frame, uint32_t position, const char* name) {
  if constexpr (kSame<Wanted, DeferredTensor> || kSame<Wanted, const DeferredTensor&>) {
    return DeferredTensor(frame, position, name);
  } else {
    return Param<Wanted>::get(frame->args[position], name);
  }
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
  return function(Context(frame), get_arg<Params>(frame, kIndex, opaque(names.name(kIndex)))...);
}

// Checks the frame's arguments against the function's parameters, and calls it.
template <class Names, class Result, class... Params>
Result apply(Result (*function)(const Context&, Params...), const Names& names,
             const archload_frame* frame) {
  return detail::apply(function, names, frame, CountTo<sizeof...(Params)>{});
}

}  // namespace archload::detail
