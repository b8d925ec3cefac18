// What the ops that quantise by groups share.
#pragma once

#include "judge.hpp"

namespace ops_test {

struct Groups {
  int64_t size;
  int64_t count;
};

// Groups that together are `width` wide, or a little more.
Groups groups_near(int64_t width);

// Checks one row's codes and scales, given the values that were quantised in groups.
void check_groups(const Instance& call, int64_t row, const std::vector<Span>& values, Judge& judge);

}  // namespace ops_test
