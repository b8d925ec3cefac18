// The dtypes and shapes of an op's outputs: "out = input.dtype[*input.shape[:-1], k]".
#pragma once

#include <archload/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace archload::host {

struct Schema;

// An argument, or one item of a list argument.
struct ArgReference {
  size_t position = 0;
  std::optional<int64_t> item{};
};

// An integer that a call's arguments determine.
struct Term {
  enum class Kind {
    kNumber,
    kValue,  // of an int or a bool
    kSize,   // of the axis `number`
    kNdim,
    kNumel,
    kLength,  // of a list
    // Of two operands:
    kAdd,
    kSubtract,
    kMultiply,
    kFloorDivide,
    kRemainder,
    kCeilDivide,
    kMin,
    kMax,
  };

  Kind kind = Kind::kNumber;
  int64_t number = 0;
  ArgReference arg{};
  std::vector<Term> operands{};
};

// What stands between two commas of a shape.
struct Sizes {
  enum class Kind { kOne, kFromData, kAxesOfTensor, kItemsOfList };

  Kind kind = Kind::kOne;
  std::string text{};
  Term term{};
  ArgReference arg{};
  // A slice of the axes, as in Python.
  int64_t first_axis = 0;
  int64_t end_axis = ARCHLOAD_MAX_DIMS;
};

struct DeclaredOutput {
  size_t position = 0;
  std::string dtype_text{};
  std::string shape_text{};
  archload_dtype dtype{};
  std::optional<ArgReference> dtype_source{};  // a tensor or a dtype, which replaces `dtype`
  std::vector<Sizes> shape{};
  std::optional<ArgReference> layout_source{};  // the tensor whose order of axes it has in memory
  std::string layout_text{};
  std::optional<size_t> condition{};  // a bool, or an optional argument
  bool by_default = false;            // a tensor that the caller passes is the op's to check
  bool is_deferred = false;           // the op says its size

  std::string text() const { return dtype_text + "[" + shape_text + "]" + layout_text; }
};

// Throws HostError for a mistake, and UnknownSyntax.
std::vector<DeclaredOutput> parse_returns(std::string_view text, const Schema& schema);

}  // namespace archload::host
