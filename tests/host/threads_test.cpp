// Many threads, repeated failures and exit.
#include <algorithm>
#include <atomic>
#include <latch>
#include <thread>

#include "host/helpers.hpp"

// glibc guards its list of libraries with a lock that ThreadSanitizer cannot see.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "race:archload::host::os::loaded_libraries\n";
}

namespace archload::test {
namespace {

constexpr int kThreads = 64;

template <class Body>
void all_at_once(Body body) {
  std::latch ready(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int index = 0; index < kThreads; ++index) {
    threads.emplace_back([&, index] {
      ready.arrive_and_wait();
      body(index);
    });
  }
}

size_t count_mentions(const Names& lines, const std::string& part) {
  return std::count_if(lines.begin(), lines.end(), [&](const std::string& line) {
    return line.find(part) != std::string::npos;
  });
}

TEST(Threads, SixtyFourFirstCallsSelectLoadAndInitialiseOnce) {
  if (!in_own_process(with_gpus("9.0,12.0", {{"ARCHLOAD_LOG", "debug"}}))) return;
  const TempDir dir;
  FakePlugin{
      .id = "inits",
      .extra_source = mark_on_load(dir / "loads") +
                      "static int inits; static archload_status init(const archload_frame* f,"
                      " void** state) { ++inits; return 0; }",
      .flags = {"-DINIT=init"}}
      .build(dir / "sm90/demo.so");
  FakePlugin{.id = "100"}.build(dir / "sm100/demo.so");
  const LogCapture log;
  const Plugin plugin = open("demo", rooted(dir.path()));

  all_at_once([&](int thread) {
    if (thread % 8 == 7) plugin.ops();
    EXPECT_EQ(call_for_int(plugin, cuda(thread % 2)), thread % 2 == 0 ? 1 : 100);
    EXPECT_TRUE(plugin.available(cuda(thread % 2)));
  });
  EXPECT_EQ(read_file(dir / "loads"), "x");
  EXPECT_EQ(count_mentions(log.debug, "demo for sm90: ok"), 1U);
  EXPECT_EQ(count_mentions(log.debug, "demo for sm120: ok"), 1U);
}

TEST(Threads, SeparateHandlesShareOneLoadAndErrorsStayWithTheirThread) {
  const TempDir dir;
  FakePlugin{.id = "4", .extra_source = mark_on_load(dir / "loads")}.build(dir / "demo.so");
  all_at_once([&](int thread) {
    const Plugin plugin = open("demo", rooted(dir.path()));
    EXPECT_TRUE(plugin.available(cpu()));
    EXPECT_EQ(call_for_int(plugin, cpu()), 4);
    const std::string absent = "op" + std::to_string(thread);
    EXPECT_MENTIONS(error_of([&] { call_for_int(plugin, cpu(), absent.c_str()); }).what(),
                    "'" + absent + "'");
  });
  EXPECT_EQ(read_file(dir / "loads"), "x");
}

TEST(Threads, AFailureIsRememberedAndNotSearchedForAgain) {
  const TempDir dir;
  write_file(dir / "demo.so", "");
  const ScopedVariable level("ARCHLOAD_LOG", "debug");
  const LogCapture log;
  const Plugin plugin = open("demo", rooted(dir.path()));
  all_at_once([&](int) {
    EXPECT_MENTIONS(error_of([&] { call_for_int(plugin, cpu()); }).what(), "is empty");
  });
  EXPECT_EQ(count_mentions(log.debug, "not-a-library"), 1U);

  FakePlugin{.id = "6"}.build(dir / "demo.so");
  EXPECT_EQ(plugin.try_load(cpu()), ARCHLOAD_UNUSABLE);
  EXPECT_EQ(call_for_int(open("demo", rooted(dir.path())), cpu()), 6);
}

// The exit status of its process is what this checks.
TEST(Threads, ExitIsCleanWhileOpsAreStillRunning) {
  if (!in_own_process()) return;
  static const auto* const mark = new Op(open("test_ops", rooted(kTestRoot)).op("mark"));
  static std::atomic<int> calls{0};
  static const auto call = [] {
    int32_t result = 0;
    (*mark)(TensorView(&result, cpu(), {1}));
    if (result != 2) std::_Exit(3);
    ++calls;
  };
  std::atexit(call);  // registered before the plugin loads, so it runs after the plugin's own
  std::thread([] {
    while (true) call();
  }).detach();
  while (calls == 0) std::this_thread::yield();
}

TEST(Threads, OneThatEndsFreesItsLastErrorOnce) {
  // Wine then fills freed memory with a pattern.
  if (!in_own_process({{"WINEDEBUG", "-all,warn+heap"}})) return;
  const TempDir dir;
  for (int round = 0; round < 5; ++round) {
    std::jthread([&] {
      EXPECT_STREQ(archload_last_error(), "");
      EXPECT_TRUE(error_of([&] { open("demo", rooted(dir.path())).load(cpu()); }).report());
    }).join();
  }
}

}  // namespace
}  // namespace archload::test
