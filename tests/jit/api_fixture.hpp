// Source builds in the test's own process, and waiting for other processes.
#pragma once

#include <archload/archload.hpp>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "jit/fixture.hpp"

namespace archload::test {

inline int call_answer(const Plugin& plugin) {
  int out = 0;
  plugin.op("answer")(TensorView(&out, cpu(), {1}));
  return out;
}

template <class Condition>
bool eventually(Condition holds) {
  for (int tries = 0; tries < 6000 && !holds(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return holds();
}

// For tests that call the library, and so must set their own variables.
class SourceApi : public SourceBuild {
 protected:
  SourceApi() {
    setenv("ARCHLOAD_CACHE", cache.c_str(), 1);
    setenv("CXX", environment["CXX"].c_str(), 1);
    options.roots = {root};
  }
  ~SourceApi() override {
    unsetenv("ARCHLOAD_CACHE");
    unsetenv("CXX");
  }

  Options options;
};

}  // namespace archload::test
