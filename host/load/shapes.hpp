// The dtype and the shape that a call's arguments give a declared output.
#pragma once

#include <archload/types.h>

#include <span>
#include <string>

#include "declarations/schema.hpp"

namespace archload::host {

// A size that only the op can tell.
inline constexpr int64_t kSizeFromData = -1;

struct OutputType {
  archload_dtype dtype;
  int32_t ndim;
  int64_t shape[ARCHLOAD_MAX_DIMS];

  std::span<const int64_t> sizes() const { return {shape, static_cast<size_t>(ndim)}; }
};

// `args` fit the schema. Throws ArgumentError.
void evaluate(const DeclaredOutput& output, const Schema& schema, const archload_value* args,
              OutputType& type);

// "[64, ?]"
std::string shape_text(std::span<const int64_t> sizes);

}  // namespace archload::host
