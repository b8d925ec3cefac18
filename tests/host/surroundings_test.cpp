// What lies around a file and changes its verdict: bundled libraries, and the environment.
#include <algorithm>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

class Surroundings : public testing::Test {
 protected:
  Report explain(const char* gpu) const { return open("demo", rooted(dir.path())).explain(gpu); }

  // sm100/ has no kernels of its own, and generic/ serves every GPU.
  void build_thin(FakePlugin thin = {}) const {
    const std::string kernels =
        build_library(dir / "libs/libkernels.so", device_code_source({{"sass 90"}}));
    thin.containers = {};
    thin.flags = {kernels, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../libs"};
    thin.build(dir / "sm100/demo.so");
    FakePlugin{}.build(dir / "generic/demo.so");
  }

  TempDir dir;
};

TEST_F(Surroundings, AThinPluginIsJudgedByTheCodeThatItBundles) {
  build_thin();
  EXPECT_EQ(chosen_in(dir, explain("sm90")), "generic/demo.so");
  const Report report = explain("sm120");
  EXPECT_EQ(listing(dir, report),
            (Names{"sm100/demo.so arch no-image", "generic/demo.so generic ok"}));
  EXPECT_MENTIONS(report.candidates()[0].detail, "only SASS 90", "libkernels.so");
}

TEST_F(Surroundings, TheCopyThatTheLoaderWouldTakeIsTheOneThatCounts) {
  build_thin();
  build_library(dir / "newer/libkernels.so", device_code_source({{"sass 120"}}));
  const Result result = run_archload({"load", "demo", "--root", dir.path(), "--gpu", "sm120"},
                                     {{{"LD_LIBRARY_PATH", dir / "newer"}}});
  EXPECT_MENTIONS(result.first_line(), "for sm120: " + dir / "sm100/demo.so");
}

TEST_F(Surroundings, BundledKernelsDoNotMakeACpuPluginFitForAGpu) {
  build_thin({.cuda = "none"});
  remove_all(dir / "generic");
  EXPECT_EQ(listing(dir, explain("sm90")), Names{"sm100/demo.so rescue no-image"});
}

TEST_F(Surroundings, ForcingPtxLeavesOnlyPtx) {
  build_default_variants(dir.path());
  for (const char* variable : {"CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"}) {
    const ScopedVariable force(variable, "1");
    const Report report = explain("sm90");
    EXPECT_EQ(chosen_in(dir, report), "generic/demo.so");
    EXPECT_MENTIONS(report.candidates()[0].detail, variable + std::string("=1"), "SASS");
    EXPECT_EQ(chosen_in(dir, explain("cpu")), "sm100/demo.so");
  }
  const ScopedVariable off("CUDA_FORCE_PTX_JIT", "0");
  EXPECT_EQ(chosen_in(dir, explain("sm90")), "sm90/demo.so");
}

TEST_F(Surroundings, DisablingPtxLeavesOnlySass) {
  build_default_variants(dir.path());
  remove_all(dir / "sm90");
  const ScopedVariable disable("CUDA_DISABLE_PTX_JIT", "1");
  const Report report = explain("sm90");
  EXPECT_EQ(listing(dir, report),
            (Names{"generic/demo.so generic no-image", "sm100/demo.so rescue ok"}));
  EXPECT_MENTIONS(report.candidates()[0].detail, "CUDA_DISABLE_PTX_JIT=1", "PTX");
  // An audit speaks of other machines.
  EXPECT_EQ(run_archload({"audit", dir / "generic", "--require", "sm90"},
                         {{{"CUDA_DISABLE_PTX_JIT", "1"}}})
                .status,
            0);
}

TEST_F(Surroundings, SettingsWithoutEffectAreNamedOnce) {
  FakePlugin{.id = "7"}.build(dir / "demo.so");
  const ScopedVariable path("ARCHLOAD_PATH", dir / "absent");
  const ScopedVariable disable("ARCHLOAD_DISABLE", "1");
  const LogCapture log;
  const Plugin plugin = open("demo", rooted(dir.path()));
  EXPECT_EQ(call_for_int(plugin, cpu()), 7);
  EXPECT_EQ(call_for_int(plugin, cpu()), 7);
  ASSERT_EQ(log.warnings.size(), 2);
  EXPECT_MENTIONS(log.warnings[0], "ARCHLOAD_DISABLE is '1'", "names of plugins");
  EXPECT_MENTIONS(log.warnings[1], "ARCHLOAD_PATH", dir / "absent", "does not exist");
  EXPECT_MENTIONS(plugin.explain("cpu").text(), "ARCHLOAD_DISABLE is", "ARCHLOAD_PATH holds");
}

TEST_F(Surroundings, VerifyRunsNothingOfADisabledPlugin) {
  FakePlugin{.extra_source = mark_on_load(dir / "ran")}.build(dir / "demo.so");
  const Result result =
      run_archload({"verify", "demo", "--root", dir.path()}, {{{"ARCHLOAD_DISABLE", "demo"}}});
  EXPECT_EQ(result.status, 1);
  EXPECT_MENTIONS(result.all(), "ARCHLOAD_DISABLE");
  EXPECT_FALSE(exists(dir / "ran"));
}

TEST_F(Surroundings, PlainLibrariesAndPluginsAreFoundFromCpp) {
  const std::string for_cpu = build_library(dir / "libfoo_cpu.so");
  build_library(dir / "libfoo_cuda128.so");
  FakePlugin{}.build(dir / "sm100/demo.so");
  EXPECT_EQ(find_variant("foo", dir.path(), cpu(), "12.8"), for_cpu);
  EXPECT_EQ(error_of([&] { find_variant("bar", dir.path(), cpu()); }).code(), ARCHLOAD_NOT_FOUND);
  EXPECT_EQ(std::ranges::count(list_plugins(rooted(dir.path())), "demo"), 1);
  EXPECT_EQ(std::ranges::count(list_plugins(rooted(dir.path())), "foo"), 0);
}

}  // namespace
}  // namespace archload::test
