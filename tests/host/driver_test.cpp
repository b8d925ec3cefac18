// Finding the driver, and counting GPUs as CUDA does.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>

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
    const RunOptions options{with_gpus("9.0", {{"LD_LIBRARY_PATH", dir / "cuda/compat"},
                                               {"STAND_IN_INIT_ERROR", error},
                                               {"CUDACXX", "/nonexistent"}})};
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

// A process that sees `image`'s ld.so.conf and ld.so.cache in place of the system's.
RunOptions seeing_etc_of(const std::string& image) {
  const std::string source = "#define IMAGE \"" + image + "\"" + R"(
    #include <fcntl.h>
    #include <string.h>
    #include <sys/stat.h>
    static const char* shown(const char* path) {
      if (strcmp(path, "/etc/ld.so.conf") == 0) return IMAGE "/etc/ld.so.conf";
      return strcmp(path, "/etc/ld.so.cache") == 0 ? IMAGE "/etc/ld.so.cache" : path;
    }
    int open(const char* path, int flags, ...) { return openat(AT_FDCWD, shown(path), flags, 0600); }
    int stat(const char* path, struct stat* to) { return fstatat(AT_FDCWD, shown(path), to, 0); }
    // What a program calls before glibc 2.33.
    int __xstat(int abi, const char* path, struct stat* to) { return stat(path, to); }
  )";
  return {{{"LD_PRELOAD", build_library(image + "/show.so", source)},
           {"LD_LIBRARY_PATH", ""},
           {"ASAN_OPTIONS", "verify_asan_link_order=0"}}};
}

TEST(Driver, ItIsTheOneThatTheLoaderWouldTake) {
  const TempDir dir;
  const std::string image = dir / "image";
  const RunOptions options = seeing_etc_of(image);
  for (const std::string folder : {"compat", "host"}) {
    copy_file(kStandInDriver, dir / folder + "/libcuda.so.1");
    copy_file(kStandInDriver, image + dir / folder + "/libcuda.so.1");
  }
  const auto list = [&](const char* first, const char* second) {
    write_file(image + "/etc/ld.so.conf", dir / first + "\n" + dir / second + "\n");
  };
  const auto found = [&] { return run_archload({"find", "driver"}, options).first_line(); };
  const std::string ldconfig = get_variable("QEMU_LD_PREFIX").value_or("") + "/sbin/ldconfig";
  for (const auto& [first, second] : {std::pair{"compat", "host"}, {"host", "compat"}}) {
    list(first, second);
    ASSERT_EQ(run({ldconfig, "-X", "-r", image}).status, 0);
    EXPECT_EQ(found(), dir / first + "/libcuda.so.1 (found via system)");
    list(second, first);  // which the loader knows nothing of until ldconfig runs
    EXPECT_EQ(found(), dir / first + "/libcuda.so.1 (found via system)");
  }
}

std::string refusal_of_gpu(const Environment& environment) {
  return run_archload({"load", "demo", "--device", "0"}, {with_gpus("9.0", environment)})
      .first_line();
}

TEST(Driver, EachErrorAtTheStartHasItsOwnRemedy) {
  const std::pair<const char*, const char*> errors[] = {{"2", "ulimit -v"},
                                                        {"3", "spawn"},
                                                        {"4", "exit"},
                                                        {"34", "stub"},
                                                        {"36", "Upgrade"},
                                                        {"46", "compute mode"},
                                                        {"100", "--gpus"},
                                                        {"101", "leave it out"},
                                                        {"102", "nvidia-gridd"},
                                                        {"214", "ECC"},
                                                        {"304", "seccomp"},
                                                        {"500", "Container Toolkit"},
                                                        {"800", "/dev/nvidia*"},
                                                        {"801", "vGPU"},
                                                        {"802", "fabricmanager"},
                                                        {"803", "reboot"},
                                                        {"804", "data-centre"},
                                                        {"805", "CUDA_MPS_PIPE_DIRECTORY"},
                                                        {"806", "Restart"},
                                                        {"807", "Try again"},
                                                        {"808", "fewer processes"},
                                                        {"809", "CUDA_DEVICE_MAX_CONNECTIONS"},
                                                        {"810", "again"},
                                                        {"999", "nvidia_uvm"},
                                                        {"12345", "dmesg"}};
  std::set<std::string> remedies;
  for (const auto& [number, remedy] : errors) {
    const std::string line = refusal_of_gpu({{"STAND_IN_INIT_ERROR", number}});
    EXPECT_MENTIONS(line, kStandInDriver, std::string("(error ") + number + ")", remedy);
    EXPECT_TRUE(remedies.insert(line.substr(line.find(')'))).second) << line;
  }
}

TEST(Driver, VisibleDevicesIsBlamedOnlyWhereItCanBeAtFault) {
  EXPECT_MENTIONS(refusal_of_gpu({{"CUDA_VISIBLE_DEVICES", "-1"}}), "'-1', which hides every GPU");
  EXPECT_MENTIONS(refusal_of_gpu({{"CUDA_VISIBLE_DEVICES", "0,0"}, {"STAND_IN_INIT_ERROR", "101"}}),
                  "names a GPU twice");
  EXPECT_MENTIONS(refusal_of_gpu({{"CUDA_VISIBLE_DEVICES", "0"}, {"STAND_IN_INIT_ERROR", "100"}}),
                  "sees no GPU");
}

TEST(Driver, OneThatHidesAnotherNamesBoth) {
  const TempDir dir;
  const std::string first = copy_file(kStandInDriver, dir / "package/libcuda.so.1");
  build_stub(dir / "stubs");
  const std::string path = dir / "package" + ":" + dir / "stubs" + ":" + kStandInFolder;
  for (const char* error : {"100", "803"}) {
    EXPECT_MENTIONS(refusal_of_gpu({{"LD_LIBRARY_PATH", path}, {"STAND_IN_INIT_ERROR", error}}),
                    "driver " + first, "It hides " + kStandInDriver);
  }
  EXPECT_OMITS(refusal_of_gpu({{"LD_LIBRARY_PATH", path}, {"STAND_IN_INIT_ERROR", "802"}}),
               "hides");
}

TEST(Driver, WhatAContainerLeavesOfItIsNoReasonToReinstall) {
  const TempDir dir;
  const std::string empty = write_file(dir / "empty/libcuda.so.1", "");
  const std::string dangling = make_link("libcuda.so.535.54.03", dir / "gone/libcuda.so.1");
  const std::string skipping = dir / "empty" + ":" + dir / "gone" + ":" + kStandInFolder;
  EXPECT_MENTIONS(
      run_archload({"doctor"},
                   {with_gpus("9.0", {{"LD_LIBRARY_PATH", skipping}, {"CUDACXX", "/nonexistent"}})})
          .out,
      "cuda:0", empty + " is empty", dangling + " is a dangling link");

  if (run_archload({"find", "driver"}).status == 0) GTEST_SKIP() << "this machine has a driver";
  EXPECT_MENTIONS(refusal_of_gpu({{"LD_LIBRARY_PATH", dir / "empty"}}), empty + " is empty",
                  "mount point", "--gpus all");
  EXPECT_MENTIONS(refusal_of_gpu({{"LD_LIBRARY_PATH", dir / "gone"}}), dangling, "ldconfig");
  FakePlugin{.flags = {kStandInDriver}}.build(dir / "demo.so");
  for (const char* folder : {"empty", "gone"}) {
    EXPECT_MENTIONS(run_archload({"load", "demo", "--root", dir.path(), "--gpu", "cpu"},
                                 {{{"LD_LIBRARY_PATH", dir / folder}}})
                        .first_line(),
                    dir / folder + "/libcuda.so.1", "--gpus all");
  }
}

TEST(Driver, NvmlIsFoundBesideTheFileThatALinkLeadsTo) {
  if (!in_own_process(with_gpus("9.0"))) return;
  const TempDir dir;
  make_link(kStandInDriver, dir / "libcuda.so.1");
  const ScopedVariable path("LD_LIBRARY_PATH", dir.path());
  EXPECT_EQ(gpu_count(), 1);
  EXPECT_EQ(find_cuda_library("driver")->path, dir / "libcuda.so.1");
  EXPECT_TRUE(a_forked_child_can_start_cuda());
}

TEST(Driver, ALinkInACompatFolderIsACompatDriver) {
  const TempDir dir;
  make_link(copy_file(kStandInDriver, dir / "store/4f2a"), dir / "compat/libcuda.so.1");
  EXPECT_MENTIONS(
      refusal_of_gpu({{"LD_LIBRARY_PATH", dir / "compat"}, {"STAND_IN_INIT_ERROR", "803"}}),
      "compat driver " + dir / "compat/libcuda.so.1");
}

TEST(Doctor, NamesVariablesThatDoNotDoWhatTheySeemTo) {
  const TempDir dir;
  const auto problems = [](Environment environment) {
    environment["CUDACXX"] = "/nonexistent";
    const std::string out = run_archload({"doctor"}, {without_gpus(environment)}).out;
    return out.substr(out.find("Problems:"));
  };
  EXPECT_MENTIONS(problems({{"CUDA_FORCE_PTX_JIT", "1"}, {"ARCHLOAD_PATH", dir / "absent"}}),
                  "CUDA_FORCE_PTX_JIT=1", "ignores SASS", dir / "absent");
  const std::string others = problems({{"CUDA_FORCE_PTX_JIT", "0"}, {"CUDA_DISABLE_PTX_JIT", "1"}});
  EXPECT_MENTIONS(others, "CUDA_DISABLE_PTX_JIT=1");
  EXPECT_OMITS(others, "CUDA_FORCE_PTX_JIT");
  EXPECT_MENTIONS(problems({{"ARCHLOAD_DISABLE", "1"}}), "ARCHLOAD_DISABLE is '1'");
}

}  // namespace
}  // namespace archload::test
