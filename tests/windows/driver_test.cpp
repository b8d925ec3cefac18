// The driver comes from System32, and a plugin's real device code reaches it.
#include <array>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

TEST(WindowsDriver, EachGpuLaunchesItsOwnImageOfItsOwnVariant) {
  if (!exists(ARCHLOAD_TEST_LAUNCHERS)) GTEST_SKIP() << "needs nvcc";
  if (!in_own_process(with_gpus("9.0,10.0,12.0,8.6"))) return;
  constexpr int32_t kPtx = 1;
  constexpr int32_t kSass = 2;
  const std::pair<const char*, std::array<int32_t, 2>> expected[] = {{"sm90", {kSass, 90}},
                                                                     {"sm100", {kSass, 100}},
                                                                     {"sm100", {kSass, 120}},
                                                                     {"generic", {kPtx, 75}}};
  const Plugin plugin = open("launcher", rooted(ARCHLOAD_TEST_LAUNCHERS));
  for (int index = 0; const auto& [variant, image] : expected) {
    std::array<int32_t, 2> launched{};
    plugin.op("launch")(TensorView(launched.data(), cuda(index), {2}));
    EXPECT_EQ(launched, image) << variant;
    EXPECT_EQ(plugin.report(cuda(index++)).chosen()->variant, variant);
  }
  EXPECT_EQ(plugin.report(cuda(3)).candidates()[0].detail,
            "has no code for sm86, only SASS 100, 120");
}

TEST(WindowsDriver, NoOtherFolderSuppliesIt) {
  const TempDir dir;
  const std::string decoy = build_library(
      dir / "nvcuda.dll",
      mark_on_load(dir / "ran") + "int cuDriverGetVersion(int* v) { *v = 99000; return 0; }");
  FakePlugin{.extra_source = "int cuDriverGetVersion(); void* use = cuDriverGetVersion;",
             .flags = {decoy}}
      .build(dir / "demo.dll");
  const RunOptions options{with_gpus("9.0", {{"PATH", dir.path()}, {"CUDA_PATH", dir.path()}}),
                           dir.path()};
  EXPECT_MENTIONS(run_archload({"find", "driver"}, options).out,
                  "system32\\nvcuda.dll (found via system)");
  EXPECT_EQ(run_archload({"load", "demo", "--root", "."}, options).status, 0);
  EXPECT_FALSE(exists(dir / "ran"));
}

// It runs alone, as it takes the stand-in away for a moment.
TEST(WindowsWithoutDriver, ACopyBesideThePluginIsNotTaken) {
  const TempDir dir;
  const std::string decoy =
      build_library(dir / "nvcuda.dll", mark_on_load(dir / "ran") + "void cuInit(void) {}");
  FakePlugin{.extra_source = "void cuInit(); void* use = cuInit;", .flags = {decoy}}.build(
      dir / "demo.dll");
  const std::string driver = "C:/windows/system32/nvcuda.dll";
  move_file(driver, driver + ".away");
  const Result loaded =
      run_archload({"load", "demo", "--root", "."}, {{{"PATH", dir.path()}}, dir.path()});
  const Result doctor = run_archload({"doctor"});
  move_file(driver + ".away", driver);

  EXPECT_MENTIONS(loaded.first_line(), "needs nvcuda.dll, which was not found",
                  "Install NVIDIA's driver");
  EXPECT_FALSE(exists(dir / "ran"));
  EXPECT_EQ(doctor.status, 0);
  EXPECT_MENTIONS(doctor.out, "System: Windows 10", "Driver: none", "nvcuda.dll was not found");
}

TEST(WindowsDriver, RemediesAreNotLinuxs) {
  for (const char* error : {"2", "3", "100", "304", "500", "800", "803", "999", "12345"}) {
    const std::string text =
        run_archload({"doctor"}, {with_gpus("9.0", {{"STAND_IN_INIT_ERROR", error}})}).out;
    EXPECT_MENTIONS(text, std::string("(error ") + error + ")");
    for (const char* word : {"dmesg", "/dev/", "ulimit", "LD_", "libcuda", "container"})
      EXPECT_OMITS(text, word);
  }
}

}  // namespace
}  // namespace archload::test
