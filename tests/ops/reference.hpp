// What each op means, in float64. Shares no code with the plugin.
#pragma once

#include "instance.hpp"

namespace ops_test {

// Allows a result its one rounding, and the error of fp32 arithmetic before it.
void expect_right(const Instance& finished, bool fast_math);

// Runs the call, checks it, and returns it with its results.
Instance expect_runs_right(const Backend& backend, const Instance& instance);

}  // namespace ops_test
