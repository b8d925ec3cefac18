// What only Linux lets a file be.
#include <sys/stat.h>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

TEST(SpecialFiles, FifosAndLinkLoopsDoNotHang) {
  const TempDir dir;
  ASSERT_EQ(mkfifo((make_folder(dir / "sm120") + "/demo.so").c_str(), 0600), 0);
  ASSERT_EQ(mkfifo((dir / "sm120a").c_str(), 0600), 0);
  make_link("sm120f", dir / "sm120f");
  make_link("demo.so", dir / "sm100/demo.so");
  make_link("gone", dir / "generic/demo.so");
  make_folder(dir / "generic/libdemo.so");
  make_link(".", dir / "demo/again");

  const Result result = run_archload({"load", "demo", "--root", dir.path(), "--gpu", "sm120"},
                                     {.timeout_seconds = 20});
  EXPECT_EQ(result.status, 1);
  EXPECT_MENTIONS(result.out, "is a FIFO", "is a link that loops", "is a dangling link",
                  "is a folder");
}

TEST(SpecialFiles, NoPermission) {
  const TempDir dir;
  const Arguments command{"load", "demo", "--gpu", "cpu", "--root", dir.path()};
  chmod(FakePlugin{}.build(dir / "sm100/demo.so").c_str(), 0);
  EXPECT_MENTIONS(run_archload(command, {.unprivileged = true}).out, "unreadable",
                  "Permission denied");
  chmod((dir / "sm100").c_str(), 0);
  EXPECT_MENTIONS(run_archload(command, {.unprivileged = true}).first_line(),
                  "sm100 cannot be listed");
  chmod((dir / "sm100").c_str(), 0700);
}

TEST(SpecialFiles, AFileReplacedAfterLoadingIsJudgedAsTheCodeThatRuns) {
  const TempDir dir;
  const std::string path = dir / "demo.so";
  FakePlugin{.id = "1", .math = "fast"}.build(path);
  EXPECT_EQ(call_for_int(open("demo", rooted(dir.path())), cpu()), 1);
  remove_all(path);
  FakePlugin{.id = "2"}.build(path);
  const LogCapture log;
  EXPECT_EQ(call_for_int(open("demo", rooted(dir.path())), cpu()), 1);
  ASSERT_EQ(log.warnings.size(), 1U);
  EXPECT_MENTIONS(log.warnings[0], "has changed since");
  EXPECT_MENTIONS(
      error_of([&] { open("demo", rooted(dir.path(), {.precise = true})).load(cpu()); }).what(),
      "fast math");
}

}  // namespace
}  // namespace archload::test
