// The dtype, shape and strides that a call's arguments give a declared output.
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
  const archload_tensor* layout;  // the tensor that it is strided as, or null

  std::span<const int64_t> sizes() const { return {shape, static_cast<size_t>(ndim)}; }
};

// `args` fit the schema. Throws ArgumentError.
void evaluate(const DeclaredOutput& output, const Schema& schema, const archload_value* args,
              OutputType& type);

// Strides without gaps, for a type whose sizes are all known. False if its bytes overflow.
bool fill_strides(const OutputType& type, int64_t* strides);

// "[64, ?]"
std::string shape_text(std::span<const int64_t> sizes);

}  // namespace archload::host
