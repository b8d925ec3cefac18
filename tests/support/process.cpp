#include "support/process.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace archload::test {
namespace {

constexpr const char* kOwnProcess = "TEST_IS_IN_OWN_PROCESS";

bool is_inherited(const std::string& name) {
  if (name.starts_with("ARCHLOAD_TEST_")) return true;
  return !name.starts_with("ARCHLOAD_") && !name.starts_with("GTEST_") &&
         name != "CUDA_VISIBLE_DEVICES" && name != "VIRTUAL_ENV" && name != "CONDA_PREFIX";
}

Arguments environment_entries(Environment environment) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const std::string name = text.substr(0, text.find('='));
    if (is_inherited(name)) environment.emplace(name, text.substr(name.size() + 1));
  }
  Arguments entries;
  for (const auto& [name, value] : environment) entries.push_back(name + "=" + value);
  return entries;
}

std::vector<char*> pointers(const Arguments& strings) {
  std::vector<char*> list;
  for (const std::string& text : strings) list.push_back(const_cast<char*>(text.c_str()));
  list.push_back(nullptr);
  return list;
}

}  // namespace

Process::Process(const Arguments& command, const RunOptions& options) {
  const Arguments entries = environment_entries(options.environment);
  const std::vector<char*> argv = pointers(command);
  const std::vector<char*> envp = pointers(entries);
  const std::string out = write_file(output_ / "out", "");
  const std::string err = write_file(output_ / "err", "");
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  setpgid(pid_, pid_);
  if (pid_ > 0) return;

  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(open(out.c_str(), O_WRONLY), STDOUT_FILENO);
  dup2(open(err.c_str(), O_WRONLY), STDERR_FILENO);
  if (options.unprivileged) {
    prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE);
    prctl(PR_CAPBSET_DROP, CAP_DAC_READ_SEARCH);
  }
  alarm(options.timeout_seconds);
  if (options.directory.empty() || chdir(options.directory.c_str()) == 0) {
    execvpe(argv[0], argv.data(), envp.data());
  }
  perror(argv[0]);
  _exit(127);
}

Process::~Process() {
  if (pid_ < 0) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

Result Process::wait() {
  int status = 0;
  waitpid(pid_, &status, 0);
  pid_ = -1;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          read_file(output_ / "out"), read_file(output_ / "err")};
}

Result run(const Arguments& command, const RunOptions& options) {
  return Process(command, options).wait();
}

Result run_archload(Arguments arguments, const RunOptions& options) {
  arguments.insert(arguments.begin(), ARCHLOAD_TEST_BUILD_DIR "/bin/archload");
  return run(arguments, options);
}

bool in_own_process(const Environment& environment) {
  if (getenv(kOwnProcess) != nullptr) return true;
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  RunOptions options{environment};
  options.environment[kOwnProcess] = "1";
  const std::string filter =
      std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name();
  const Result result = run({"/proc/self/exe", filter}, options);
  EXPECT_EQ(result.status, 0) << result.all();
  EXPECT_NE(result.out.find("[  PASSED  ] 1 test."), std::string::npos) << result.all();
  return false;
}

}  // namespace archload::test
