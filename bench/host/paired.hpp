// Compares two costs in one run, taking turns so that both meet the same noise.
#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <vector>

namespace bench {

template <class Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// Each side returns its seconds. The counters are medians.
template <class Baseline, class Host>
void compare(benchmark::State& state, Baseline baseline, Host host) {
  std::vector<double> baseline_seconds;
  std::vector<double> host_seconds;
  for ([[maybe_unused]] const auto round : state) {
    baseline_seconds.push_back(baseline());
    host_seconds.push_back(host());
    state.SetIterationTime(host_seconds.back());
  }
  const double before = median(baseline_seconds);
  const double after = median(host_seconds);
  state.counters = {{"baseline_s", before},
                    {"host_s", after},
                    {"extra_s", after - before},
                    {"ratio", after / before}};
}

}  // namespace bench
