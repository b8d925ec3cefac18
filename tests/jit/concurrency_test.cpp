// Many processes, and processes that die.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <list>
#include <thread>

#include "jit/api_fixture.hpp"
#include "support/libraries.hpp"

namespace archload::test {
namespace {

Arguments with_errors_to(const std::string& path, Arguments command) {
  command.insert(command.begin(), {"sh", "-c", R"(exec "$@" 2>"$0")", path});
  return command;
}

// Compilations stand still until the gate opens, so nothing here depends on timing.
class Together : public SourceBuild {
 protected:
  Together() {
    wrap("c++", ARCHLOAD_TEST_CXX_COMPILER,
         "while [ -z \"$PASS\" ] && [ ! -e '" + gate + "' ]; do sleep 0.05; done");
  }

  // Returns the file that gets its standard error.
  std::string start() {
    const std::string errors = write_file(dir / ("errors" + std::to_string(ranks.size())), "");
    ranks.emplace_back(with_errors_to(errors, command()), RunOptions{environment});
    return errors;
  }

  static bool comes_to_say(const std::string& errors, const std::string& words) {
    return eventually([&] { return read_file(errors).find(words) != std::string::npos; });
  }

  void finish_all() {
    write_file(gate, "");
    for (Process& rank : ranks) EXPECT_MENTIONS(rank.wait().out, "version one", "Ops:");
  }

  std::string gate = dir / "gate";
  std::list<Process> ranks;
};

TEST_F(Together, SixteenProcessesOnAColdCacheCompileOnce) {
  Arguments errors(16);
  for (std::string& file : errors) file = start();
  int waiting = 0;
  for (const std::string& file : errors) {
    ASSERT_TRUE(comes_to_say(file, "building demo"));
    waiting += mentions(read_file(file), {"waiting for another process"}) ? 1 : 0;
  }
  finish_all();
  EXPECT_EQ(waiting, 15);
  EXPECT_EQ(compilations(), 1);
  EXPECT_EQ(cached().size(), 2);
}

class WithoutLocks : public Together, public testing::WithParamInterface<const char*> {};

TEST_P(WithoutLocks, AllStillSucceed) {
  environment["ASAN_OPTIONS"] = "verify_asan_link_order=0";
  environment["LD_PRELOAD"] =
      build_library(dir / "no_locks.so", R"(
    #include <errno.h>
    #include <unistd.h>
    #include <sys/syscall.h>
    enum { kSetLock = 6 };
    int fcntl(int file, int command, void* argument) {
      return command == kSetLock ? ()" + std::string(GetParam()) +
                                             R"() : syscall(SYS_fcntl, file, command, argument);
    })");
  for (int rank = 0; rank < 4; ++rank) start();
  ASSERT_TRUE(eventually([&] { return compilations() == 4; }));
  finish_all();
  EXPECT_EQ(loaded_version(), "one");
  EXPECT_EQ(compilations(), 4);
}

INSTANTIATE_TEST_SUITE_P(Locks, WithoutLocks, testing::Values("0", "errno = ENOLCK, -1"));

TEST_F(Together, AKilledBuildLeavesNoLockAndNoLibrary) {
  start();
  ASSERT_TRUE(eventually([&] { return compilations() == 1; }));
  kill(ranks.front().pid(), SIGKILL);
  siginfo_t ending{};
  waitid(P_PID, ranks.front().pid(), &ending, WEXITED | WNOWAIT);
  EXPECT_EQ(cached(".so"), Arguments{});

  environment["PASS"] = "1";
  const Result next = load();
  EXPECT_EQ(next.status, 0) << next.all();
  EXPECT_OMITS(next.err, "waiting");
  ranks.clear();
  EXPECT_EQ(cached().size(), 3);
  run_archload({"cache", "clear"}, {environment});
  EXPECT_EQ(cached(), Arguments{});
}

TEST_F(Together, AWaiterTakesOverFromAKilledBuild) {
  start();
  ASSERT_TRUE(eventually([&] { return compilations() == 1; }));
  const std::string holder = std::to_string(ranks.front().pid());
  ASSERT_TRUE(comes_to_say(start(), "waiting for another process (" + holder + ")"));
  ranks.pop_front();
  finish_all();
  EXPECT_EQ(compilations(), 2);
  EXPECT_EQ(cached().size(), 2) << "the dead build's folder is left";
}

TEST_F(Together, ClearingTheCacheSparesARunningBuild) {
  start();
  ASSERT_TRUE(eventually([&] { return compilations() == 1; }));
  EXPECT_EQ(run_archload({"cache", "clear"}, {environment}).status, 0);
  finish_all();
}

TEST_F(Together, ATerminalShowsTheElapsedTime) {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  ASSERT_TRUE(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
  ranks.emplace_back(with_errors_to(ptsname(terminal), command()), RunOptions{environment});
  std::string shown;
  const auto shows = [&](const char* text) {
    return eventually([&] {
      char buffer[256];
      shown.append(buffer, std::max<ssize_t>(read(terminal, buffer, sizeof buffer), 0));
      return shown.find(text) != std::string::npos;
    });
  };
  EXPECT_TRUE(shows(" s\rarchload: ")) << shown;
  finish_all();
  EXPECT_TRUE(shows("archload: took ")) << shown;
  close(terminal);
}

TEST_F(SourceBuild, AKilledCompilerIsNamed) {
  write_script(environment["CXX"], "kill -9 $$");
  EXPECT_MENTIONS(load().first_line(), "killed by signal 9", "enough memory");
}

}  // namespace
}  // namespace archload::test
