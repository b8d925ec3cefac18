// Finding the driver, and counting GPUs as CUDA does.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

const std::string kStandInDriver = std::string(kStandInFolder) + "/libcuda.so.1";

std::string build_stub(const std::string& folder) {
  return build_library(
      folder + "/libcuda.so.1",
      "int cuDriverGetVersion(int* v) { return 34; } int cuInit(int f) { return 34; }",
      {"-nostdlib"});
}

// Whether a worker forked now could use CUDA.
bool a_forked_child_can_start_cuda() {
  const pid_t child = fork();
  if (child == 0) {
    void* init = dlsym(dlopen(kStandInDriver.c_str(), RTLD_NOW), "cuInit");
    _exit(reinterpret_cast<int (*)(unsigned)>(init)(0));
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

Names capabilities() {
  Names all;
  for (int index = 0; index < gpu_count(); ++index) {
    const Capability capability = gpu_capability(index);
    all.push_back(std::to_string(capability.major) + "." + std::to_string(capability.minor));
  }
  return all;
}

TEST(Devices, CudasOrderBeatsNvmls) {
  if (!in_own_process(with_gpus("12.0,9.0", {{"STAND_IN_NVML_GPUS", "9.0,12.0"}}))) return;
  EXPECT_EQ(capabilities(), (Names{"12.0", "9.0"}));
}

TEST(Devices, VisibleDevicesByUuid) {
  if (!in_own_process(with_gpus("8.0,9.0,12.0", {{"CUDA_VISIBLE_DEVICES", "GPU-2,GPU-0"}}))) return;
  EXPECT_EQ(capabilities(), (Names{"12.0", "8.0"}));
}

TEST(Devices, VisibleDevicesEndAtTheFirstBadEntry) {
  if (!in_own_process(with_gpus("9.0,9.0,9.0", {{"CUDA_VISIBLE_DEVICES", "1,7,0"}}))) return;
  EXPECT_EQ(capabilities(), Names{"9.0"});
}

TEST(Devices, VisibleDevicesByMigName) {
  if (!in_own_process(with_gpus("9.0,9.0", {{"CUDA_VISIBLE_DEVICES", "MIG-0"}}))) return;
  EXPECT_EQ(capabilities(), Names{"9.0"});
}

TEST(Devices, MigMakesNvmlsCountWrong) {
  if (!in_own_process(with_gpus("9.0,9.0", {{"STAND_IN_MIG", "1"}}))) return;
  EXPECT_EQ(capabilities(), Names{"9.0"});
}

TEST(Devices, EmptyVisibleDevicesMeansTheCpuAndTheReportSaysWhy) {
  if (!in_own_process(with_gpus("9.0", {{"CUDA_VISIBLE_DEVICES", ""}}))) return;
  const TempDir dir;
  build_default_variants(dir.path());
  const Plugin plugin = open("demo", rooted(dir.path()));
  EXPECT_FALSE(plugin.available(cuda(0)));
  EXPECT_MENTIONS(first_line(plugin.report(cuda(0)).text()), "CUDA_VISIBLE_DEVICES is empty");
  EXPECT_MENTIONS(plugin.report(Device{}).text(), "demo for cpu", "CUDA_VISIBLE_DEVICES is empty");
}

TEST(Devices, WorkersForkedAfterAnAvailabilityCheckCanUseCuda) {
  if (!in_own_process(with_gpus("9.0,9.0,9.0"))) return;
  const TempDir dir;
  build_default_variants(dir.path());
  const Plugin plugin = open("demo", rooted(dir.path()));
  EXPECT_EQ(plugin.ops().size(), 1U);
  EXPECT_EQ(call_for_int(plugin, cpu()), 100);
  EXPECT_TRUE(plugin.available(cuda(2)));
  EXPECT_EQ(plugin.report(cuda(0)).chosen()->variant, "sm90");
  const ScopedVariable set_late("CUDA_VISIBLE_DEVICES", "2,0");
  EXPECT_FALSE(plugin.available(cuda(2)));
  EXPECT_TRUE(a_forked_child_can_start_cuda());

  plugin.load(cuda(0));
  EXPECT_FALSE(a_forked_child_can_start_cuda()) << "the stand-in would not have noticed";
}

TEST(Driver, TheStubIsSkippedNamedAndNeverOpen) {
  if (!in_own_process(with_gpus("9.0"))) return;
  const TempDir dir;
  const std::string stub = build_stub(dir / "stubs");
  const ScopedVariable path("LD_LIBRARY_PATH", dir / "stubs" + ":" + kStandInFolder);
  EXPECT_EQ(find_cuda_library("driver")->path, kStandInDriver);
  EXPECT_MENTIONS(open("demo").report(cuda(0)).text(), "Target: sm90", "stub driver " + stub);
  EXPECT_OMITS(read_file("/proc/self/maps"), stub);
}

TEST(Driver, AStubThatOnlyItsAnswerBetraysIsClosedAgain) {
  if (!in_own_process(with_gpus("9.0"))) return;
  const TempDir dir;
  const std::string stub =
      build_library(dir / "libcuda.so.1", "int cuDriverGetVersion(int* v) { return 34; }", {"-lc"});
  const ScopedVariable path("LD_LIBRARY_PATH", dir.path() + ":" + kStandInFolder);
  EXPECT_EQ(gpu_count(), 1);
  EXPECT_OMITS(read_file("/proc/self/maps"), stub);
}

TEST(Driver, AStubThatTheApplicationLoadedIsReported) {
  if (!in_own_process(with_gpus("9.0"))) return;
  const TempDir dir;
  const std::string stub = build_stub(dir / "stubs");
  ASSERT_NE(dlopen(stub.c_str(), RTLD_NOW), nullptr);
  EXPECT_EQ(gpu_count(), 0);
  EXPECT_MENTIONS(first_line(error_of([] { open("demo").load(cuda(0)); }).what()), "already loaded",
                  stub);
}

TEST(Driver, APluginLinkedToItGetsTheRealOneThoughTheStubIsFirst) {
  const TempDir dir;
  FakePlugin{.extra_source = "int cuDeviceGetCount(int*); void* use = cuDeviceGetCount;",
             .flags = {kStandInDriver}}
      .build(dir / "demo.so");
  build_stub(dir / "stubs");
  const Result result =
      run_archload({"load", "demo", "--root", dir.path()},
                   {with_gpus("9.0", {{"LD_LIBRARY_PATH", dir / "stubs" + ":" + kStandInFolder}})});
  EXPECT_EQ(result.status, 0) << result.all();
}

TEST(Driver, APluginThatUsesItWithoutLinkingItIsRetried) {
  if (!in_own_process(with_gpus("9.0,9.0"))) return;
  const TempDir dir;
  FakePlugin{.id = "count()",
             .extra_source =
                 "int cuDeviceGetCount(int*);"
                 "static int count(void) { int n; cuDeviceGetCount(&n); return n; }"}
      .build(dir / "demo.so");
  EXPECT_EQ(call_for_int(open("demo", rooted(dir.path())), cuda(0)), 2);

  FakePlugin{.extra_source = "int cuFromTheFuture(); void* use = cuFromTheFuture;"}.build(
      dir / "newer/demo.so");
  EXPECT_MENTIONS(
      first_line(error_of([&] { open("demo", rooted(dir / "newer")).load(cuda(0)); }).what()),
      "cuFromTheFuture", "upgrade the NVIDIA driver");
}

TEST(Driver, AMismatchedCompatDriverIsExplainedWithItsPath) {
  const TempDir dir;
  const std::string compat = copy_file(kStandInDriver, dir / "cuda/compat/libcuda.so.1");
  for (const std::string error : {"803", "804"}) {
    const RunOptions options{with_gpus(
        "9.0", {{"LD_LIBRARY_PATH", dir / "cuda/compat"}, {"STAND_IN_INIT_ERROR", error}})};
    EXPECT_MENTIONS(run_archload({"load", "demo", "--device", "0"}, options).first_line(),
                    "compat driver " + compat, "error " + error, "LD_LIBRARY_PATH");
    const Result doctor = run_archload({"doctor"}, options);
    EXPECT_EQ(doctor.status, 1);
    EXPECT_MENTIONS(doctor.out, "Devices: none", "compat driver " + compat);
  }
}

TEST(Driver, CompatFoldersComeLast) {
  const TempDir dir;
  const std::string compat = copy_file(kStandInDriver, dir / "compat/libcuda.so.1");
  EXPECT_MENTIONS(
      run_archload({"find", "driver"}, {with_gpus("9.0", {{"CUDA_HOME", dir.path()}})}).out,
      kStandInDriver, "via LD_LIBRARY_PATH");
  if (run_archload({"find", "driver"}).status == 0) GTEST_SKIP() << "this machine has a driver";
  EXPECT_MENTIONS(run_archload({"find", "driver"}, {{{"CUDA_HOME", dir.path()}}}).out, compat,
                  "via compat");
}

}  // namespace
}  // namespace archload::test
