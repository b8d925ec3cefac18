#include "support/process.hpp"

#include <gtest/gtest.h>

namespace archload::test {
namespace {

constexpr const char* kOwnProcess = "TEST_IS_IN_OWN_PROCESS";

bool is_inherited(const std::string& name) {
  if (name.starts_with("ARCHLOAD_TEST_")) return true;
  return !name.starts_with("ARCHLOAD_") && !name.starts_with("GTEST_") &&
         name != "CUDA_VISIBLE_DEVICES" && name != "VIRTUAL_ENV" && name != "CONDA_PREFIX";
}

}  // namespace

Arguments child_entries(Environment environment, const Arguments& own_entries) {
  for (const std::string& entry : own_entries) {
    const std::string name = entry.substr(0, entry.find('=', 1));
    if (is_inherited(name)) environment.emplace(name, entry.substr(name.size() + 1));
  }
  Arguments entries;
  for (const auto& [name, value] : environment) entries.push_back(name + "=" + value);
  return entries;
}

Result run(const Arguments& command, const RunOptions& options) {
  return Process(command, options).wait();
}

Result run_archload(Arguments arguments, const RunOptions& options) {
  arguments.insert(arguments.begin(), kCommand);
  return run(arguments, options);
}

bool in_own_process(const Environment& environment) {
  if (get_variable(kOwnProcess)) return true;
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  RunOptions options{environment};
  options.environment[kOwnProcess] = "1";
  const std::string filter =
      std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name();
  const Result result = run({own_program(), filter}, options);
  EXPECT_EQ(result.status, 0) << result.all();
  EXPECT_NE(result.out.find("[  PASSED  ] 1 test."), std::string::npos) << result.all();
  return false;
}

}  // namespace archload::test
