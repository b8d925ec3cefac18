// The machines whose GPU stands beside an Arm processor. `./dev arm --quick` runs these alone, so
// they start neither the command nor themselves.
#include <dlfcn.h>
#include <unistd.h>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

// GH200, GB200, DGX Spark and Jetson Orin.
class ArmGpus : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(dlopen((std::string(kStandInFolder) + "/libcuda.so.1").c_str(), RTLD_NOW), nullptr);
  }

  const ScopedVariable gpus{"STAND_IN_GPUS", "9.0,10.0,12.1,8.7"};
};

TEST_F(ArmGpus, EachLoadsAndCallsItsVariant) {
  const TempDir dir;
  build_default_variants(dir.path());
  const Plugin plugin = open("demo", rooted(dir.path()));
  int index = 0;
  for (const int id : {90, 100, 100, 100}) EXPECT_EQ(call_for_int(plugin, cuda(index++)), id);
}

TEST_F(ArmGpus, EachHasAnImageInWhatNvccBuilt) {
  if (!kHaveNvcc) GTEST_SKIP() << "needs nvcc";
  const Plugin plugin = open("test_ops", rooted(kTestRoot));
  if (plugin.explain("sm121").chosen()->variant != "sm100") GTEST_SKIP() << "needs CUDA 12.8";
  const std::pair<const char*, const char*> expected[] = {
      {"sm90", "sm90"}, {"sm100", "sm100"}, {"sm100", "sm121"}, {"sm100", "sm87"}};
  int index = 0;
  for (const auto& [variant, gpu] : expected) {
    const Report report = plugin.report(cuda(index++));
    EXPECT_EQ(report.chosen()->variant, variant) << report;
    EXPECT_MENTIONS(report.chosen()->detail, std::string("has SASS for ") + gpu);
  }
}

TEST(Arm, AnOpRunsOnTheCpu) {
  EXPECT_EQ(call_for_int(open("test_ops", rooted(kTestRoot)), cpu(), "count_calls"), 1);
}

TEST(Arm, WithLargePagesAFileLinkedForSmallOnesIsPassedOverAndNamed) {
  if (getpagesize() != 65536) GTEST_SKIP() << "needs 64 kB pages";
  const TempDir dir;
  FakePlugin{.id = "4", .flags = {"-Wl,-z,max-page-size=4096"}}.build(dir / "sm100/demo.so");
  FakePlugin{.id = "64"}.build(dir / "generic/demo.so");
  const LogCapture log;
  EXPECT_EQ(call_for_int(open("demo", rooted(dir.path())), cpu()), 64);
  ASSERT_EQ(log.warnings.size(), 1U);
  EXPECT_MENTIONS(log.warnings[0], "max-page-size=65536");
}

}  // namespace
}  // namespace archload::test
