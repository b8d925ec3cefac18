// The ways in which a loader picks the wrong file.
#include "host/helpers.hpp"

namespace archload::test {
namespace {

Candidate judged(const std::vector<Images>& containers, const char* gpu, const char* driver = "") {
  const TempDir dir;
  FakePlugin{.containers = containers}.build(dir / "demo.so");
  return open("demo", rooted(dir.path())).explain(gpu, driver).candidates().at(0);
}

TEST(Choosing, WhichImageRunsWhere) {
  const struct {
    const char* image;
    Names served;
    Names unserved;
  } cases[] = {{"sass 80", {"8.0", "8.6", "8.9"}, {"7.5", "8.7", "8.8", "9.0"}},
               {"sass 86", {"8.6", "8.9"}, {"8.0", "8.7"}},
               {"sass 87", {"8.7"}, {"8.6", "8.8", "8.9"}},
               {"sass 70", {"7.0", "7.5"}, {"7.2"}},
               {"sass 90a", {"9.0"}, {"10.0"}},
               {"ptx 90a", {"9.0"}, {"10.0", "12.0"}},
               {"sass 100", {"10.0", "10.3"}, {"9.0", "10.1", "11.0", "12.0"}},
               {"sass 100a", {"10.0"}, {"10.3"}},
               {"sass 100f", {"10.0", "10.3"}, {"10.1", "11.0"}},
               {"ptx 100f", {"10.0", "10.3"}, {"9.0", "10.1", "12.0"}},
               {"sass 101", {"10.1"}, {"10.0", "10.3"}},
               {"sass 120", {"12.0", "12.1"}, {"13.0"}},
               {"sass 120a", {"12.0"}, {"12.1"}},
               {"ptx 80", {"8.0", "8.7", "9.0", "10.1", "13.0"}, {"7.5"}}};
  for (const auto& [image, served, unserved] : cases) {
    const TempDir dir;
    FakePlugin{.containers = {{image}}}.build(dir / "demo.so");
    const Plugin plugin = open("demo", rooted(dir.path()));
    for (const std::string& gpu : served) {
      EXPECT_EQ(plugin.explain(gpu, "13.0").candidates()[0].verdict, "ok")
          << image << " on " << gpu;
    }
    for (const std::string& gpu : unserved) {
      EXPECT_EQ(plugin.explain(gpu, "13.0").candidates()[0].verdict, "no-image")
          << image << " on " << gpu;
    }
  }
}

TEST(Choosing, NoImageIsFoundBeforeLoadingAndTheNextIsTried) {
  if (!in_own_process(with_gpus("12.0"))) return;
  const TempDir dir;
  FakePlugin{.containers = {{"sass 80", "sass 100a", "ptx 90a"}},
             .extra_source = mark_on_load(dir / "ran")}
      .build(dir / "sm100/demo.so");
  FakePlugin{.id = "1"}.build(dir / "generic/demo.so");
  const Plugin plugin = open("demo", rooted(dir.path()));

  EXPECT_EQ(call_for_int(plugin, cuda(0)), 1);
  const Candidate first = plugin.report(cuda(0)).candidates()[0];
  EXPECT_EQ(first.verdict, "no-image");
  EXPECT_EQ(first.detail, "has no code for sm120, only SASS 80, 100a and PTX 90a");
  EXPECT_FALSE(exists(dir / "ran"));
}

TEST(Choosing, DoubtNeverRejects) {
  EXPECT_MENTIONS(judged({{"sass 90"}, {"sass 80"}}, "9.0").detail, "only some of its parts");
  EXPECT_EQ(judged({{"sass 90"}, {"sass 80"}}, "9.0").verdict, "ok");
  EXPECT_EQ(judged({}, "9.0").verdict, "ok");
  EXPECT_EQ(judged({{"sass 80"}}, "8.7", "13.2").verdict, "ok");
}

TEST(Choosing, TheContainerThatLinkingAddsServesNothing) {
  for (const Arguments& flags :
       {Arguments{},
        Arguments{kOnWindows ? "-Wl,--image-base,0x70000000" : "-Wl,-z,norelro", "-O2"}}) {
    const TempDir dir;
    FakePlugin{.containers = {},
               .extra_source = device_code_source({{"sass 90a"}}, {"sass 75"}),
               .flags = flags}
        .build(dir / "demo.so");
    const Plugin plugin = open("demo", rooted(dir.path()));
    EXPECT_EQ(plugin.explain("7.5").candidates()[0].detail, "has no code for sm75, only SASS 90a");
    EXPECT_MENTIONS(plugin.explain("9.0").chosen()->detail, "has SASS for sm90");
  }
}

TEST(Choosing, PtxNewerThanTheDriver) {
  const Candidate old = judged({{"sass 80", "ptx 90 isa 8.8"}}, "12.0", "12.8");
  EXPECT_EQ(old.verdict, "driver-too-old");
  EXPECT_MENTIONS(old.detail, "ISA 8.8", "needs a driver for CUDA 12.9", "driver is for CUDA 12.8");
  EXPECT_EQ(judged({{"ptx 90 isa 8.8"}}, "12.0", "12.9").verdict, "ok");
  EXPECT_EQ(judged({{"ptx 80 isa 8.5"}}, "9.0", "12.5").verdict, "ok");
  EXPECT_EQ(judged({{"ptx 80 isa 8.6"}}, "9.0", "12.6").verdict, "driver-too-old");
  EXPECT_EQ(judged({{"sass 90", "ptx 90 isa 8.8"}}, "9.0", "12.2").verdict, "ok");
}

TEST(Choosing, CompressedImagesNeedDriver124) {
  EXPECT_MENTIONS(judged({{"sass 90 zstd"}}, "9.0", "12.2").detail, "--compress-mode", "12.4");
  EXPECT_EQ(judged({{"sass 90 zstd"}}, "9.0", "12.4").verdict, "ok");
}

TEST(Choosing, OfCuda12And13TheNewestThatTheDriverRuns) {
  const TempDir dir;
  FakePlugin{.cuda = "12.8"}.build(dir / "sm100/demo.cu12.so");
  FakePlugin{.cuda = "13.0"}.build(dir / "sm100/demo.cu13.so");
  const Plugin plugin = open("demo", rooted(dir.path()));
  EXPECT_EQ(chosen_in(dir, plugin.explain("8.0", "13.1")), "sm100/demo.cu13.so");
  const Report older = plugin.explain("8.0", "12.4");
  EXPECT_EQ(listing(dir, older),
            (Names{"sm100/demo.cu13.so arch driver-too-old", "sm100/demo.cu12.so arch ok"}));
  EXPECT_MENTIONS(older.text(), "built with CUDA 13.0", "driver is for CUDA 12.4");
}

TEST(Choosing, TwoKindsOfGpuEachGetTheirOwnVariant) {
  if (!in_own_process(with_gpus("9.0,12.0,13.0"))) return;
  const TempDir dir;
  build_default_variants(dir.path());
  const Plugin plugin = open("demo", rooted(dir.path()));
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(call_for_int(plugin, cuda(0)), 90);
    EXPECT_EQ(call_for_int(plugin, cuda(1)), 100);
    EXPECT_EQ(call_for_int(plugin, cuda(2)), 1);
    EXPECT_EQ(call_for_int(plugin, cpu()), 100);
  }
  const Error error = error_of([&] { call_for_int(plugin, cuda(3)); });
  EXPECT_EQ(error.code(), ARCHLOAD_NO_SUCH_DEVICE);
  EXPECT_MENTIONS(error.what(), "cuda:3 does not exist", "3 GPUs");
}

TEST(Choosing, ASchemaMayGrowButNotContradictTheVariantInUse) {
  if (!in_own_process(with_gpus("9.0,12.0"))) return;
  const TempDir dir;
  FakePlugin{.ops = {"identify(Tensor! out, int a=1)"}}.build(dir / "sm90/demo.so");
  FakePlugin{.ops = {"identify(Tensor! out, float a=1)"}}.build(dir / "sm120/demo.so");
  FakePlugin{.ops = {"identify(Tensor! out, int a=1, bool? b=None)"}}.build(dir / "sm100/demo.so");
  const Plugin plugin = open("demo", rooted(dir.path()));
  plugin.load(cuda(0));
  plugin.load(cuda(1));
  const Report report = plugin.report(cuda(1));
  EXPECT_EQ(listing(dir, report)[0], "sm120/demo.so arch schema-mismatch");
  EXPECT_MENTIONS(report.text(), "float a=1", "int a=1");
  EXPECT_EQ(chosen_in(dir, report), "sm100/demo.so");
}

TEST(Choosing, ARequiredOpIsBlamedBeforeAVariantForOtherDevices) {
  const TempDir dir;
  FakePlugin{.cpu = false}.build(dir / "sm100/demo.so");
  FakePlugin{}.build(dir / "generic/demo.so");
  const Error error =
      error_of([&] { open("demo", rooted(dir.path(), {.required_ops = {"typo"}})).load(cpu()); });
  EXPECT_MENTIONS(first_line(error.what()), "lacks the required op typo");
}

TEST(Choosing, AFallbackThatLacksAnOpKeepsTheFirstFailureInView) {
  const TempDir dir;
  write_file(dir / "sm100/demo.so", "");
  FakePlugin{}.build(dir / "generic/demo.so");
  const LogCapture quiet;

  const Error demanded =
      error_of([&] { open("demo", rooted(dir.path(), {.required_ops = {"rare"}})).load(cpu()); });
  EXPECT_MENTIONS(first_line(demanded.what()), native("sm100/demo.so is empty"));
  EXPECT_MENTIONS(demanded.what(), "missing-op", "lacks the required op rare");

  const Error called =
      error_of([&] { call_for_int(open("demo", rooted(dir.path())), cpu(), "rare"); });
  EXPECT_EQ(called.code(), ARCHLOAD_NO_SUCH_OP);
  EXPECT_MENTIONS(called.what(), "no op 'rare'", native("sm100/demo.so is empty"), "identify");
}

TEST(Choosing, AFallbackGivesOneWarningAndStrictModeRefusesIt) {
  if (!in_own_process(with_gpus("9.0,9.0"))) return;
  const TempDir dir;
  build_default_variants(dir.path());
  const LogCapture log;
  open("demo", rooted(dir.path(), {.precise = true})).load(cuda(0));
  EXPECT_EQ(log.warnings, Names{}) << "what the options exclude did not fail";

  write_file(dir / "sm90/demo.so", "broken");
  const Plugin plugin = open("demo", rooted(dir.path()));
  for (const int index : {0, 1, 0}) EXPECT_EQ(call_for_int(plugin, cuda(index)), 1);
  ASSERT_EQ(log.warnings.size(), 1U);
  EXPECT_MENTIONS(log.warnings[0], "falls back to " + dir / "generic/demo.so",
                  native("sm90/demo.so is text"));
  EXPECT_EQ(listing(dir, plugin.report(cuda(0)))[0], "sm90/demo.so arch not-a-library");

  const Error strict =
      error_of([&] { open("demo", rooted(dir.path(), {.strict = true})).load(cuda(0)); });
  EXPECT_MENTIONS(first_line(strict.what()), native("sm90/demo.so is text"));
}

TEST(Choosing, AStrangerOfTheSameNameNeverRuns) {
  const TempDir dir;
  const std::string mark = mark_on_load(dir / "ran");
  build_library(dir / "system/libdemo.so", mark);
  FakePlugin{.name = "other", .extra_source = mark}.build(dir / "system/demo.so");
  FakePlugin{.extra_source = mark}.build(dir / "cwd/demo.so");
  copy_file(dir / "cwd/demo.so", dir / "cwd/relative/demo.so");

  std::string list;
  for (const std::string& entry : Names{"", ".", "relative", dir / "system"})
    list += entry + kListSeparator;
  const Result result =
      run_archload({"load", "demo", "--gpu", "cpu"}, {{{kLibraryPath, list}}, dir / "cwd"});
  EXPECT_EQ(result.status, 1);
  EXPECT_MENTIONS(result.out, "has no archload manifest", "is the plugin 'other'");
  EXPECT_OMITS(result.out, "cwd");
  EXPECT_FALSE(exists(dir / "ran"));

  EXPECT_EQ(run_archload({"load", "demo", "--gpu", "cpu", "--root", "."}, {{}, dir / "cwd"}).status,
            0);
  EXPECT_TRUE(exists(dir / "ran"));
}

TEST(Choosing, ABundledLibraryThatALoadedOneHidesIsWarnedOf) {
  const TempDir dir;
  const auto number_from = [&](const std::string& root, const std::string& number) {
    const std::string helper = dir / (root + "/libown.so");
    Arguments flags{number.empty()
                        ? copy_file(dir / "first/libown.so", helper)
                        : build_library(helper, "int own(void) { return " + number + "; }")};
    if (!kOnWindows) flags.emplace_back("-Wl,-rpath,$ORIGIN");
    FakePlugin{.id = "own()", .extra_source = "int own(void);", .flags = flags}.build(dir / root +
                                                                                      "/demo.so");
    return call_for_int(open("demo", rooted(dir / root)), cpu());
  };
  const LogCapture log;
  EXPECT_EQ(number_from("first", "1"), 1);
  EXPECT_EQ(number_from("same", ""), 1);
  EXPECT_EQ(log.warnings, Names{});
  EXPECT_EQ(number_from("other", "2"), 1);
  ASSERT_EQ(log.warnings.size(), 1U);
  EXPECT_MENTIONS(log.warnings[0], "runs with " + dir / "first/libown.so",
                  "not with its own " + dir / "other/libown.so");
}

TEST(Choosing, ARefusedCandidateLeavesNoLibraryBehindForTheNext) {
  const TempDir dir;
  const std::string name = kOnWindows ? "cudart64_77.dll" : "libcudart.so.77";
  for (const auto& [variant, number] : {std::pair{"sm100", "100"}, {"generic", "2"}}) {
    Arguments flags{build_library(dir / variant + "/" + name,
                                  std::string("int own(void) { return ") + number + "; }")};
    std::string source = "int own(void);";
    if (!kOnWindows) flags.emplace_back("-Wl,-rpath,$ORIGIN");
    if (variant == std::string("sm100")) {
      flags.push_back(build_library(dir / "gone/libleaf.so", "void leaf(void) {}"));
      source += "void leaf(); void* use = leaf;";
    }
    FakePlugin{.id = "own()", .extra_source = source, .flags = flags}.build(dir / variant +
                                                                            "/demo.so");
  }
  const LogCapture quiet;
  EXPECT_EQ(call_for_int(open("demo", rooted(dir.path())), cpu()), 2);
}

TEST(Choosing, GpuTensorsAreNeverComputedOnTheCpu) {
  if (!in_own_process(with_gpus("9.0"))) return;
  const TempDir dir;
  FakePlugin{.cuda = "none", .containers = {}}.build(dir / "generic/demo.so");
  const Plugin plugin = open("demo", rooted(dir.path()));
  EXPECT_TRUE(plugin.available(cpu()));
  EXPECT_FALSE(plugin.available(cuda(0)));
  EXPECT_MENTIONS(error_of([&] { call_for_int(plugin, cuda(0)); }).what(), "built without CUDA");
}

}  // namespace
}  // namespace archload::test
