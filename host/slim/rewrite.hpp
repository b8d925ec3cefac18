// Writing a library without some of its images, and checking the result. No address changes: the
// entries that stay move to the front of their container, and zeros follow them.
#pragma once

#include <functional>
#include <stdexcept>
#include <string_view>

#include "binary/bytes.hpp"
#include "slim/plan.hpp"

namespace archload::host::slim {

using Sink = std::function<void(std::string_view)>;

// Hands over the bytes from `start` to `end`, a megabyte at most at a time.
void copy_range(const Bytes& bytes, uint64_t start, uint64_t end, const Sink& sink);

void write_slimmed(const Bytes& original, const Plan& plan, const Sink& sink);

// The message says how the two differ.
class FailedCheck : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Reads both afresh, knowing nothing of the plan. Each GPU must have, in each container, the same
// images byte for byte and in the same order, and all that lies outside the containers must be
// equal.
void check_slimmed(const Bytes& original, const Bytes& slimmed, const Gpus& gpus);

}  // namespace archload::host::slim
