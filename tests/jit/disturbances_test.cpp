// Signals, passing errors, evictions and log sinks, in the middle of a build.
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <functional>
#include <mutex>

#include "jit/api_fixture.hpp"

namespace archload::test {
namespace {

bool is_running(const std::string& pid) {
  std::ifstream status("/proc/" + pid + "/stat");
  std::string line;
  return std::getline(status, line) && line.find(") Z ") == std::string::npos;
}

// Gets every message for as long as it lives.
class Sink {
 public:
  explicit Sink(std::function<void(const std::string&)> receive) : receive_(std::move(receive)) {
    archload_set_log_level(ARCHLOAD_LOG_DEBUG);
    archload_set_log_sink(
        [](void* self, int32_t, const char* text) { static_cast<Sink*>(self)->receive_(text); },
        this);
  }
  ~Sink() {
    archload_set_log_sink(nullptr, nullptr);
    archload_set_log_level(ARCHLOAD_LOG_WARN);
  }

 private:
  std::function<void(const std::string&)> receive_;
};

class Disturbed : public SourceApi {
 protected:
  Disturbed() {
    write_file(source, small_plugin("\"1\""));
    wrap("c++", ARCHLOAD_TEST_CXX_COMPILER,
         "if [ -e '" + trouble + "' ]; then . '" + trouble + "'; fi");
  }

  // The compiler waits for a step of its own, which ignores every signal that it can.
  void stall_compiler() const {
    write_file(trouble, "trap '' INT TERM HUP; sleep 300 & echo $! > '" + step + "'; wait");
  }

  bool is_stalled() const { return exists(step) && read_file(step).ends_with('\n'); }

  bool step_ends() const {
    const std::string pid = std::to_string(std::stoi(read_file(step)));
    return eventually([&] { return !is_running(pid); });
  }

  std::string trouble = dir / "trouble";
  std::string step = dir / "step";
};

TEST_F(Disturbed, TheCompilerStopsHoweverTheProcessEnds) {
  stall_compiler();
  for (const int number : {SIGTERM, SIGKILL, SIGHUP}) {
    remove_all(step);
    Process loading(command(), {environment});
    ASSERT_TRUE(eventually([&] { return is_stalled(); }));
    kill(loading.pid(), number);
    EXPECT_TRUE(step_ends()) << number;
    EXPECT_EQ(loading.wait().status, 128 + number);
  }
}

TEST_F(Disturbed, CtrlCStopsTheBuildOfAnApplicationThatSurvivesIt) {
  if (!in_own_process()) return;
  std::signal(SIGINT, [](int) {});
  stall_compiler();
  const std::jthread keyboard([&] {
    if (eventually([&] { return is_stalled(); })) kill(-getpid(), SIGINT);
  });
  const Plugin plugin = open("demo", options);
  EXPECT_EQ(plugin.try_load(cpu()), ARCHLOAD_UNUSABLE);
  EXPECT_MENTIONS(archload_last_error(), "was interrupted");
  EXPECT_TRUE(step_ends());
  remove_all(trouble);
  EXPECT_EQ(call_answer(plugin), 42);
}

TEST_F(Disturbed, TheApplicationsCheckStopsABuild) {
  stall_compiler();
  archload_set_interrupt_check(
      [](void* file) -> int32_t { return std::ifstream(static_cast<char*>(file)).peek() != EOF; },
      step.data());
  const Plugin plugin = open("demo", options);
  const archload_status status = plugin.try_load(cpu());
  archload_set_interrupt_check(nullptr, nullptr);
  EXPECT_EQ(status, ARCHLOAD_INTERRUPTED);
  EXPECT_TRUE(step_ends());
  EXPECT_EQ(cached(), Arguments{});
  remove_all(trouble);
  EXPECT_EQ(call_answer(plugin), 42);
}

TEST_F(Disturbed, APassingErrorIsNotRemembered) {
  const std::pair<std::string, std::string> troubles[] = {
      {"trap '' XFSZ; ulimit -f 1", "File too large"},
      {"set -- \"$@\" -MF /dev/full", "the disk is full"},
      {"kill -INT $$", "killed by signal 2"},
      {"echo 'g++: fatal error: Killed signal terminated program cc1plus'; exit 1", "Killed"},
      {"echo \"nvcc error   : 'cicc' died due to signal 2\"; exit 1", "died due to signal 2"},
      {"rm -r '" + cache + "'", "removed meanwhile"}};
  const Plugin plugin = open("demo", options);
  for (const auto& [script, cause] : troubles) {
    write_file(trouble, script);
    EXPECT_EQ(plugin.try_load(cpu()), ARCHLOAD_UNUSABLE);
    EXPECT_MENTIONS(archload_last_error(), "was not built", cause);
  }
  remove_all(trouble);
  EXPECT_EQ(call_answer(plugin), 42);
}

TEST_F(Disturbed, ABuildThatIsEvictedBeforeItLoadsIsBuiltAgain) {
  ASSERT_EQ(load().status, 0);
  const Sink sink([&](const std::string& message) {
    if (mentions(message, {"is in the cache"})) run_archload({"cache", "clear"}, {environment});
  });
  EXPECT_EQ(call_answer(open("demo", options)), 42);
  EXPECT_EQ(compilations(), 2);
}

TEST_F(Disturbed, ASinkCanLoad) {
  const Plugin plugin = open("demo", options);
  int answers = 0;
  const Sink sink([&](const std::string&) {
    answers += call_answer(plugin) == 42 && call_answer(open("demo", options)) == 42;
  });
  EXPECT_EQ(call_answer(plugin), 42);
  EXPECT_GT(answers, 0);
  EXPECT_EQ(compilations(), 1);
}

// As when a logging handler loads, holding the lock that the sink needs.
TEST_F(Disturbed, ASinkCanWaitForAThreadThatLoads) {
  const Plugin plugin = open("demo", options);
  std::recursive_mutex handler;
  std::atomic<bool> in_sink = false;
  const Sink sink([&](const std::string&) {
    in_sink = true;
    const std::lock_guard lock(handler);
  });
  std::jthread first;
  const std::lock_guard lock(handler);
  first = std::jthread([&] { EXPECT_EQ(call_answer(plugin), 42); });
  ASSERT_TRUE(eventually([&] { return in_sink.load(); }));
  EXPECT_EQ(call_answer(plugin), 42);
}

}  // namespace
}  // namespace archload::test
