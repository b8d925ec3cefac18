#include "cpu/math.hpp"

#include <algorithm>
#include <numeric>

namespace common_ops::cpu {
namespace {

COMMON_OPS_VECTORIZED double sum_of_squares(const Values& values) {
  // The compiler may not reorder one sum, but it can vectorise several.
  constexpr size_t kSums = 16;
  double sums[kSums] = {};
  size_t done = 0;
  for (; done + kSums <= values.size(); done += kSums) {
    for (size_t i = 0; i < kSums; ++i) sums[i] += double{values[done + i]} * values[done + i];
  }
  for (; done < values.size(); ++done) sums[0] += double{values[done]} * values[done];
  return std::accumulate(sums, sums + kSums, 0.0);
}

COMMON_OPS_VECTORIZED void weigh(Values& values, const Values& weight, float factor) {
  for (size_t i = 0; i < values.size(); ++i) values[i] = values[i] * weight[i] * factor;
}

}  // namespace

double sum_of(const Values& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

float largest_magnitude(const float* values, size_t count) {
  uint32_t largest = 0;
  for (size_t i = 0; i < count; ++i) {
    largest = std::max(largest, is_nan(values[i]) ? 0 : bits_of(values[i]) & ~kSignBit);
  }
  return float_from(largest);
}

void normalize(Values& values, const Values& weight, float eps) {
  const auto mean = static_cast<float>(sum_of_squares(values) / static_cast<double>(values.size()));
  weigh(values, weight, 1 / std::sqrt(mean + eps));
}

}  // namespace common_ops::cpu
