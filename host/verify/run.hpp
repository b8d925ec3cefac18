// Running one example in one variant.
#pragma once

#include <optional>

#include "verify/example.hpp"
#include "verify/runners.hpp"

namespace archload::host {

struct Run {
  Arguments after;  // the first call, with the outputs that it allocated
  archload_value result;
  std::optional<double> seconds;  // for each of many more
};

// Throws HostError.
Run run_op(const Runner& runner, const Schema& op, const Arguments& arguments);

}  // namespace archload::host
