// A variant of common_ops on a device, and the fixture that runs a test on each.
#pragma once

#include <gtest/gtest.h>

#include <archload/archload.hpp>
#include <memory>
#include <string>
#include <vector>

namespace ops_test {

struct Backend {
  std::string variant;
  bool on_gpu = false;

  archload::Device device() const { return on_gpu ? archload::cuda(0) : archload::cpu(); }
  bool fast_math() const { return variant == "sm90"; }
  const archload::Plugin& plugin() const;

  // Null if the memory is not there. Pages of a large CPU block exist only once touched.
  std::shared_ptr<char> allocate(size_t bytes) const;
  void copy(void* to, const void* from, size_t bytes) const;
};

std::vector<Backend> all_backends();
std::vector<Backend> gpu_backends();

// Skips the test if the backend cannot run here. With ARCHLOAD_TEST_REQUIRE_GPU=1, having no GPU
// fails it instead.
void require_backend(const Backend& backend);

class BackendTest : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override { require_backend(GetParam()); }
  static const Backend& backend() { return GetParam(); }
};

std::ostream& operator<<(std::ostream& out, const Backend& backend);

#define RUN_ON(suite, backends) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(backends), testing::PrintToStringParamName())

}  // namespace ops_test
