// Forking while other threads load and build, as a DataLoader does.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <random>

#include "jit/api_fixture.hpp"
#include "support/libraries.hpp"

namespace archload::test {
namespace {

constexpr int kRounds = 50;
constexpr int kForksPerRound = 20;
constexpr int kCopies = 3;
constexpr unsigned kHangSeconds = 120;

class Forks : public SourceApi {
 protected:
  void SetUp() override {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "a sanitizer's own locks don't survive a fork";
#endif
  }

  template <class Body>
  static pid_t in_child(Body body) {
    const pid_t child = fork();
    if (child != 0) return child;
    alarm(kHangSeconds);
    _exit(body() ? 0 : 1);
  }

  static int status_of(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

  // In a process that has never loaded, so that all that is done once is done again. The children
  // use the very handles that the threads are loading.
  bool round_succeeds(int round) const {
    const Plugin built = open("demo", options);
    std::vector<Plugin> prebuilt;
    for (int copy = 0; copy < kCopies; ++copy) {
      Options own;
      own.roots = {dir / std::to_string(copy)};
      prebuilt.push_back(open("demo", own));
    }
    const auto load_built = [&] { return call_answer(built) == 42; };
    const auto load_prebuilt = [&] {
      return std::ranges::all_of(prebuilt, [](const Plugin& plugin) {
        return plugin.available(cpu()) && plugin.try_load(cpu()) == ARCHLOAD_OK &&
               plugin.ops().size() == 1;
      });
    };
    // CUDA may refuse a child, which must still get an answer.
    const auto ask_for_gpu = [&] {
      prebuilt[0].available(cuda(0));
      return prebuilt[0].try_load(cuda(0)) != ARCHLOAD_INTERNAL_ERROR;
    };

    std::atomic<int> failures = 0;
    std::vector<std::jthread> threads;
    threads.emplace_back([&] { failures += !load_built(); });
    threads.emplace_back([&] { failures += !load_prebuilt() + !load_built(); });
    threads.emplace_back([&] { failures += !ask_for_gpu() + !load_prebuilt(); });

    // Pauses of 10 us to 20 ms, to land both in a load and late in a build.
    std::mt19937 random(round);
    std::vector<pid_t> children;
    for (int index = 0; index < kForksPerRound; ++index) {
      std::this_thread::sleep_for(std::chrono::microseconds(10 << random() % (2 + index / 2)));
      children.push_back(
          in_child([&] { return load_prebuilt() && ask_for_gpu() && load_built(); }));
    }
    threads.clear();
    for (const pid_t child : children) failures += status_of(child) != 0;
    return failures == 0;
  }
};

TEST_F(Forks, AThousandAtRandomMomentsOfLoadsAndBuildsAllLoad) {
  if (!in_own_process(with_gpus("9.0", {{"ARCHLOAD_LOG", "off"}}))) return;
  const std::string library =
      FakePlugin{.extra_source =
                     "#include <unistd.h>\n"
                     "__attribute__((constructor)) static void slow(void) { usleep(200); }"
                     "static archload_status init(const archload_frame* frame, void** state) {"
                     "  usleep(200); return 0; }",
                 .flags = {"-DINIT=init"}}
          .build(dir / "built/demo.so");
  for (int copy = 0; copy < kCopies; ++copy) {
    copy_file(library, dir / (std::to_string(copy) + "/demo.so"));
  }
  write_file(source, small_plugin("\"1\""));
  for (int round = 0; round < kRounds; ++round) {
    remove_all(cache);
    ASSERT_EQ(status_of(in_child([&] { return round_succeeds(round); })), 0) << "round " << round;
  }
  EXPECT_EQ(compilations(), kRounds);
}

}  // namespace
}  // namespace archload::test
