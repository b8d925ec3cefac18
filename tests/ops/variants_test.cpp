// What tells the variants apart, judged from their results alone.
#include <gtest/gtest-spi.h>

#include <cmath>

#include "cases.hpp"

namespace ops_test {
namespace {

Values silu(const Backend& backend, const Values& gates) {
  Instance instance = make("silu_and_mul", kFloat32, {1}, std::ssize(gates));
  Values row = gates;
  row.resize(2 * gates.size(), 1);
  instance["input"].assign(row);
  return run(backend, instance)["out"].results;
}

bool flushes_subnormals(const Backend& backend) {
  const double out = silu(backend, {0x1p-130})[0];
  EXPECT_TRUE(out == 0 || out == 0x1p-131) << out;
  return out == 0;
}

// Fast math rounds x * log2(e) before raising 2 to it, which costs about |x| / 2 ulps.
double worst_tail_ulps(const Backend& backend) {
  Values gates;
  for (int step = 0; step < 4096; ++step) gates.push_back(-60 - step / 256.0);
  const Values out = silu(backend, gates);
  double worst = 0;
  for (size_t i = 0; i < gates.size(); ++i) {
    const double wanted = gates[i] / (1 + std::exp(-gates[i]));
    worst = std::max(worst, std::fabs(out[i] / wanted - 1) / 0x1p-23);
  }
  return worst;
}

using Math = BackendTest;

TEST_P(Math, IsFastOnlyInSm90) {
  const bool fast = backend().variant == "sm90";
  EXPECT_EQ(flushes_subnormals(backend()), fast);
  const double ulps = worst_tail_ulps(backend());
  EXPECT_TRUE(fast ? ulps > 12 && ulps < 64 : ulps < 3) << ulps << " ulps";
}

RUN_ON(Math, all_backends());

// The variants define the same kernels under the same names, and each must run its own.
TEST(Variants, WorkSideBySide) {
  const std::vector<Backend> backends = gpu_backends();
  if (backends.size() < 2) GTEST_SKIP() << "needs two variants";
  for (const Backend& backend : backends) {
    require_backend(backend);
    if (IsSkipped() || HasFatalFailure()) return;
  }
  for (const std::string& op : all_ops()) {
    for (const Backend& backend : backends) {
      expect_runs_right(backend, make(op, archload::kBFloat16, {4}, 4096));
      EXPECT_EQ(flushes_subnormals(backend), backend.fast_math()) << backend;
    }
  }
}

// Or the whole suite would prove nothing.
TEST(Reference, NoticesOneWrongElement) {
  const Backend backend = all_backends().back();
  require_backend(backend);
  if (IsSkipped() || HasFatalFailure()) return;
  for (const std::string& op : all_ops()) {
    const Instance right = expect_runs_right(backend, make(op, kFloat32, {3}, 40));
    for (const Arg& arg : right.args) {
      if (!arg.written) continue;
      Instance wrong = right;
      double& last = wrong[arg.name].results.back();
      last = std::isinf(last) ? 0 : last * (arg.dtype == kFloat32 ? 1.001 : 1.2) + 1e-9;
      EXPECT_NONFATAL_FAILURE(expect_right(wrong, false), arg.name);
    }
  }
}

}  // namespace
}  // namespace ops_test
