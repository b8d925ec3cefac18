// Which file each target gets, and in what order files are listed.

#include "host/helpers.hpp"

namespace archload::test {
namespace {

std::string expected_folder(int major, int minor) {
  const int number = major * 10 + minor;
  if (number < 75) return "nothing";
  if (number == 90) return "sm90";
  // Only PTX serves a Thor that calls itself 10.1, or a family newer than the toolkit.
  if (number == 101 || major == 13) return "generic";
  return "sm100";
}

void expect_every_capability(const Plugin& plugin) {
  for (int number = 70; number <= 130; ++number) {
    const Report report = plugin.explain("sm" + std::to_string(number));
    EXPECT_EQ(report.chosen() ? report.chosen()->variant : "nothing",
              expected_folder(number / 10, number % 10))
        << report;
  }
  EXPECT_EQ(plugin.explain("cpu").chosen()->variant, "sm100");
}

TEST(SearchOrder, EveryCapabilityFrom70To130AndTheCpu) {
  const TempDir dir;
  build_default_variants(dir.path());
  expect_every_capability(open("demo", rooted(dir.path())));
}

TEST(SearchOrder, EveryCapabilityWithLibrariesBuiltByNvcc) {
  if (!kHaveNvcc) GTEST_SKIP() << "needs nvcc";
  if (open("test_ops", rooted(kTestRoot)).explain("sm110").chosen()->variant != "sm100") {
    GTEST_SKIP() << "the expected table is that of CUDA 13";
  }
  expect_every_capability(open("test_ops", rooted(kTestRoot)));
}

TEST(SearchOrder, AllTiersInOrder) {
  const TempDir dir;
  const std::string built = FakePlugin{}.build(dir / "built.so");
  for (const char* folder :
       {"root/sm120", "root/sm120a", "root/sm120f", "root/sm121", "root/sm121a", "root/sm121f",
        "root/sm122", "root/sm100", "root/sm80", "root/generic", "root", "root/other", "system"}) {
    copy_file(built, dir / folder + "/demo.so");
  }
  write_file(dir / "root/demo.cpp", "");
  write_file(dir / "root/sm121/demo.cu", "");
  write_file(dir / "root/sm80/demo.cu", "");
  const ScopedVariable path(kLibraryPath, dir / "system");

  EXPECT_EQ(listing(dir, open("demo", rooted(dir / "root")).explain("12.1")),
            (Names{"root/sm121a/demo.so arch ok", "root/sm121f/demo.so arch not-tried",
                   "root/sm121/demo.so arch not-tried", "root/sm120f/demo.so arch not-tried",
                   "root/sm120/demo.so arch not-tried", "root/sm100/demo.so arch not-tried",
                   "root/generic/demo.so generic not-tried", "root/demo.so generic not-tried",
                   "system/demo.so system not-tried", "root/sm120a/demo.so rescue not-tried",
                   "root/sm80/demo.so rescue not-tried", "root/sm122/demo.so rescue not-tried",
                   "root/sm121/demo.cu source not-tried", "root/demo.cpp source not-tried"}));
}

TEST(SearchOrder, HopperFallsThroughGenericAndSystemToSm100) {
  const TempDir dir;
  build_default_variants(dir / "root");
  copy_file(dir / "root/generic/demo.so", dir / "system/libdemo.so");
  const ScopedVariable path(kLibraryPath, dir / "system");
  for (const char* next :
       {"root/sm90/demo.so", "root/generic/demo.so", "system/libdemo.so", "root/sm100/demo.so"}) {
    EXPECT_EQ(chosen_in(dir, open("demo", rooted(dir / "root")).explain("sm90")), next);
    remove_all(dir / next);
  }
}

TEST(SearchOrder, OverridesGoThroughBothTiersAndOtherRootsShareEach) {
  const TempDir dir;
  const std::string built = FakePlugin{}.build(dir / "built.so");
  for (const char* folder : {"first/generic", "second/sm120", "a/generic", "a/sm100", "b/sm120"}) {
    copy_file(built, dir / folder + "/demo.so");
  }
  const ScopedVariable path("ARCHLOAD_PATH", dir / "first" + kListSeparator + dir / "second");
  EXPECT_EQ(listing(dir, open("demo", rooted(dir / "b", rooted(dir / "a"))).explain("sm120")),
            (Names{"first/generic/demo.so generic ok", "second/sm120/demo.so arch not-tried",
                   "b/sm120/demo.so arch not-tried", "a/sm100/demo.so arch not-tried",
                   "a/generic/demo.so generic not-tried"}));
}

TEST(SearchOrder, FileNamesNewestCudaFirst) {
  const TempDir dir;
  const std::string built = FakePlugin{}.build(dir / "built.so");
  for (const char* name : {"demo.so", "libdemo.so", "demo.abi3.so", "demo.cu12.so", "demo.cu128.so",
                           "demo.cu13.abi3.so", "libdemo.so.2", "libdemo.so.10", "demo.so.bak",
                           "demo_old.so", "libdemo.so.old", "xdemo.so", "demo..so"}) {
    copy_file(built, dir / "root/" + name);
  }
  if (!kOnWindows) make_link("libdemo.so.2", dir / "root/libdemo.so.2.0");
  Names files;
  for (const Candidate& candidate :
       open("demo", rooted(dir / "root")).explain("cpu").candidates()) {
    files.push_back(relative_to(dir, candidate.path).substr(sizeof "root"));
  }
  Names expected{"demo.cu13.abi3.so", "demo.cu128.so", "demo.so",
                 "libdemo.so",        "demo.abi3.so",  "demo.cu12.so"};
  if (!kOnWindows) expected.insert(expected.end(), {"libdemo.so.10", "libdemo.so.2.0"});
  EXPECT_EQ(files, expected);
}

TEST(SearchOrder, RescueTakesOnlyPreciseBuilds) {
  const TempDir dir;
  FakePlugin{.math = "fast"}.build(dir / "sm90/demo.so");
  FakePlugin{}.build(dir / "sm80/demo.so");
  EXPECT_EQ(listing(dir, open("demo", rooted(dir.path())).explain("sm120")),
            (Names{"sm90/demo.so rescue fast-math", "sm80/demo.so rescue ok"}));
}

TEST(SearchOrder, OpeningTouchesNothingUntilFirstUse) {
  const TempDir dir;
  const Plugin plugin = open("demo", rooted(dir.path()));
  const Op identify = plugin.op("identify");
  FakePlugin{.id = "5"}.build(dir / "demo.so");
  int32_t result = 0;
  identify(TensorView(&result, cpu(), {1}));
  EXPECT_EQ(result, 5);
}

TEST(SearchOrder, ANearMissIsNamed) {
  const TempDir dir;
  const std::string file = FakePlugin{}.build(dir / "prefix/lib/archload/generic/demo.so");
  copy_file(file, dir / "typo/sm_90/demo.so");
  write_file(dir / "source/demo/kernels.cu", "");
  const auto cause = [&](const std::string& root, const char* name = "demo") {
    const Error error = error_of([&] { open(name, rooted(root)).load(cpu()); });
    EXPECT_EQ(error.code(), ARCHLOAD_NOT_FOUND);
    return first_line(error.what());
  };
  EXPECT_MENTIONS(cause(dir / "prefix"), "it is under " + dir / "prefix/lib/archload");
  EXPECT_MENTIONS(cause(dir / "typo"), "sm_90, which is not a variant folder");
  EXPECT_MENTIONS(cause(dir / "source/demo"), "Make " + dir / "source" + " the root");
  move_file(write_file(dir / "other/sm90/file", ""),
            dir / "other/sm90/demo" + (kOnWindows ? ".so" : ".dll"));
  EXPECT_MENTIONS(cause(dir / "other"),
                  kOnWindows ? "demo.so is for Linux" : "demo.dll is for Windows");
  EXPECT_MENTIONS(cause(dir / "absent"), "absent does not exist");
  EXPECT_MENTIONS(cause(file), native("demo.so is a file"));
  EXPECT_MENTIONS(cause(dir / "prefix/lib/archload", "Demos"), "holds demo.");
  EXPECT_MENTIONS(cause(dir / "prefix/lib/archload", "other"), native("no other.so"));
}

TEST(SearchOrder, NothingFoundDiffersFromUnusable) {
  const TempDir dir;
  const Error absent = error_of([&] { open("demo", rooted(dir.path())).load(cpu()); });
  EXPECT_EQ(absent.code(), ARCHLOAD_NOT_FOUND);
  EXPECT_MENTIONS(absent.what(), "demo was not found", "Folders searched:", dir.path());

  write_file(dir / "demo.so", "");
  const Error unusable = error_of([&] { open("demo", rooted(dir.path())).load(cpu()); });
  EXPECT_EQ(unusable.code(), ARCHLOAD_UNUSABLE);
  ASSERT_TRUE(unusable.report());
  EXPECT_EQ(listing(dir, *unusable.report()), Names{"demo.so generic not-a-library"});
}

}  // namespace
}  // namespace archload::test
