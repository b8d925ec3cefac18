#include <elf.h>
#include <sys/stat.h>

#include "audited.hpp"

namespace archload::test {
namespace {

class AuditFolder : public testing::Test {
 protected:
  Audited audit(const Arguments& arguments = {}) const { return Audited(root.path(), arguments); }

  void lay_out_like_sgl_kernel() const {
    foreign(root / "sm90/ops.abi3.so", {"sass 90a"});
    foreign(root / "sm100/ops.abi3.so", {"sass 80", "sass 90", "sass 100a", "sass 120"});
  }

  const TempDir root;
  const TempDir elsewhere;
};

TEST_F(AuditFolder, OneThatHoldsOnlyWheelsDoesNotPass) {
  const std::string wheel = write_file(root / "ops-1-py3-none-any.whl", "");
  const Result result = run_archload({"audit", root.path()});
  EXPECT_EQ(result.status, 2);
  EXPECT_MENTIONS(result.err, "holds wheels", wheel);
}

TEST_F(AuditFolder, TablesGpusByFile) {
  build_library(root / "mixed.so",
                device_code_source({{"sass 80", "ptx 90"}, {"sass 75", "sass 80", "ptx 90"}}));
  const Audited audited(root / "mixed.so");
  EXPECT_EQ(audited.status, 0);
  const auto& gpus = audited.json["files"][0]["gpus"];
  EXPECT_EQ(gpus["sm70"], "none");
  EXPECT_EQ(gpus["sm75"], "partial");
  EXPECT_EQ(gpus["sm86"], "sass");
  EXPECT_EQ(gpus["sm87"], "unknown");
  EXPECT_EQ(gpus["sm120"], "ptx");
}

TEST_F(AuditFolder, ShowsWhatEachGpuGetsAndTheBytesOfEachArchitecture) {
  lay_out_like_sgl_kernel();
  const Audited audited = audit();
  EXPECT_EQ(audited.problems(), "[]");
  EXPECT_EQ(audited.gets("sm90"), "sm90/ops.abi3.so");
  for (const char* gpu : {"sm80", "sm89", "sm100", "sm121", "cpu"}) {
    EXPECT_EQ(audited.gets(gpu), "sm100/ops.abi3.so") << gpu;
  }
  EXPECT_EQ(audited.gets("sm75"), "nothing");
  EXPECT_EQ(audited.gets("sm103"), "nothing");
  EXPECT_EQ(audited.json["images"][2].dump(),
            R"({"arch":"90a","bytes":32,"count":1,"kind":"sass"})");
  EXPECT_MENTIONS(run_archload({"audit", root.path()}).out, "\nWhat each GPU gets of ops:\n",
                  "-> sm90/ops.abi3.so", "Least glibc:", "Problems: none");
}

TEST_F(AuditFolder, OwesNothingToThisMachineAndRunsNothing) {
  build_library(root / "sm90/ops.so",
                device_code_source({{"sass 90"}}) + mark_on_load(root / "ran"),
                needing(elsewhere, {"libextra.so.1"}));
  foreign(elsewhere / "ops.so", {"ptx 70"});
  const Audited audited(root.path(), {},
                        {{"LD_LIBRARY_PATH", elsewhere.path()},
                         {"ARCHLOAD_PATH", elsewhere.path()},
                         {"ARCHLOAD_PRECISE", "1"},
                         {"ARCHLOAD_DISABLE", "ops"}});
  EXPECT_EQ(audited.json, audit().json);
  EXPECT_EQ(audited.gets("sm90"), "sm90/ops.so");
  EXPECT_EQ(audited.gets("sm80"), "nothing");
  EXPECT_MENTIONS(audited.problem("missing-library"), "error", "libextra.so.1", "sm90/ops.so");
  EXPECT_FALSE(exists(root / "ran"));
}

TEST_F(AuditFolder, GivesTheLeastDriverAndSimulatesOne) {
  FakePlugin{.cuda = "13.0", .containers = {{"sass 80"}}}.build(root / "sm100/demo.cu13.so");
  FakePlugin{.cuda = "12.8", .containers = {{"sass 80", "ptx 80 isa 8.7"}}}.build(
      root / "sm100/demo.cu12.so");
  const Audited audited = audit();
  EXPECT_EQ(audited.json["least_driver"], "12.0");
  const auto& gpus = audited.json["selection"][0]["gpus"];
  EXPECT_EQ(gpus["sm80"]["least_driver"], "13.0");
  EXPECT_EQ(gpus["sm120"]["least_driver"], "12.8");

  const Audited old = audit({"--driver", "12.4", "--gpu", "8.0", "--require", "sm120"});
  EXPECT_EQ(old.json["files"][0]["gpus"].dump(), R"({"sm120":"none","sm80":"sass"})");
  EXPECT_EQ(old.gets("sm80"), "sm100/demo.cu12.so");
  EXPECT_MENTIONS(old.problem("requirement-not-met"), "sm120, which needs a driver for CUDA 12.8");
}

TEST_F(AuditFolder, RequireJudgesTheFileThatWouldBeChosen) {
  lay_out_like_sgl_kernel();
  build_library(root / "host_only.so");
  EXPECT_EQ(audit({"--require", "sm80, sm90a,12.0,cpu", "--require", "ops=sm100a"}).status, 0);
  for (const auto& [gpu, why] : Environment{{"sm103", "has no code for sm103"},
                                            {"sm120a", "has no 120a image"},
                                            {"sm87", "(unknown)"},
                                            {"other=sm80", "no module has that name, only ops"}}) {
    const Audited audited = audit({"--require", gpu});
    EXPECT_EQ(audited.status, 1) << gpu;
    EXPECT_MENTIONS(audited.problem("requirement-not-met"), why);
  }
  // sm100/ serves 9.0 in full, but is not what 9.0 would get.
  build_library(root / "sm90/ops.abi3.so",
                device_code_source({{"sass 90a"}, {"sass 80"}}) + "int PyInit_ops;");
  EXPECT_MENTIONS(audit({"--require", "sm90"}).problem("requirement-not-met"), "sm90/ops.abi3.so",
                  "(partial)");
}

TEST_F(AuditFolder, RequireCoversEveryModuleUnlessOneIsNamed) {
  lay_out_like_sgl_kernel();
  foreign(root / "libflash.so.1", {"sass 90a"});
  EXPECT_MENTIONS(audit({"--require", "sm80"}).problem("requirement-not-met"), "flash does not");
  EXPECT_EQ(audit({"--require", "ops=sm80", "--require", "libflash=sm90"}).status, 0);
}

TEST_F(AuditFolder, RequireFailsWithNothingToJudgeAndRefusesNonsense) {
  build_library(root / "host_only.so");
  EXPECT_EQ(audit().status, 0);
  EXPECT_EQ(audit({"--require", "sm80"}).status, 1);
  for (const char* nonsense : {"radeon", "ops=", "=sm80", ","}) {
    const Audited audited = audit({"--require", nonsense});
    EXPECT_EQ(audited.status, 2);
    EXPECT_MENTIONS(audited.error(), nonsense);
  }
}

TEST_F(AuditFolder, KernelsInADependencyCountUnlessItIsNvidias) {
  const std::string blas = build_library(root / "libs/libcublas-0a1b2c3d.so.12",
                                         device_code_source({{"sass 80"}, {"sass 90"}}));
  build_library(
      root / "thin.so", "",
      {foreign(root / "libs/libkernels.so", {"sass 80"}), blas, "-Wl,-rpath,$ORIGIN/libs"});
  EXPECT_EQ(audit({"--require", "sm80"}).problems(), "[]");
  EXPECT_MENTIONS(audit({"--require", "sm90"}).problem("requirement-not-met"), "thin does not");
}

TEST_F(AuditFolder, FindsAFolderWithoutItsCode) {
  build_library(root / "sm90/ops.so", device_code_source({{"sass 80"}}, {"sass 90"}));
  const Audited audited = audit();
  EXPECT_EQ(audited.status, 1);
  EXPECT_MENTIONS(audited.problem("folder-mismatch"), "error: sm90/ops.so", "9.0", "SASS 80");

  remove_all(root / "sm90");
  foreign(root / "sm_90/ops.so", {"sass 90"});
  EXPECT_MENTIONS(audit().problem("unsearched-folder"), "warning", "Name it sm90");
}

TEST_F(AuditFolder, FollowsDependenciesAsTheLoaderDoes) {
  const std::string inner =
      build_library(root / "libs/libinner.so", "", needing(elsewhere, {"libgone.so.2"}));
  const std::string outer = build_library(root / "libs/libouter.so", "", {inner});
  Arguments flags = needing(elsewhere, {"libtorch_cpu.so", "libcuda.so.1", "libcudart.so.12"});
  flags.insert(flags.end(), {outer, "-Wl,-rpath,$ORIGIN/../libs", "-Wl,--disable-new-dtags"});
  foreign(root / "sm90/ops.so", {"sass 90"}, flags);
  const Audited audited = audit();
  EXPECT_EQ(audited.json["problems"].size(), 1) << audited.problems();
  EXPECT_MENTIONS(audited.problem("missing-library"), "libgone.so.2 is needed by libs/libinner.so");
  EXPECT_EQ(audit({"--provided", "libgone*"}).problems(), "[]");

  flags.back() = "-Wl,--enable-new-dtags";  // a RUNPATH, which libouter.so does not inherit
  foreign(root / "sm90/ops.so", {"sass 90"}, flags);
  EXPECT_MENTIONS(audit().problem("unreachable-library"), "libinner.so is needed by libs/libouter");
}

TEST_F(AuditFolder, WarnsOfRpathsThatStayBehind) {
  foreign(root / "ops.so", {"sass 90"}, {"-Wl,-rpath,/home/builder/lib:$ORIGIN:lib"});
  const Audited audited = audit();
  EXPECT_EQ(audited.status, 0);
  EXPECT_EQ(audited.json["problems"].size(), 2);
  EXPECT_MENTIONS(audited.problem("build-rpath"), "warning", "ops.so", "/home/builder/lib");
  EXPECT_MENTIONS(audited.problem("relative-rpath"), "holds lib,");
}

TEST_F(AuditFolder, FindsSymbolsThatVariantsWouldShare) {
  FakePlugin plugin;
  const auto build_both = [&] {
    plugin.build(root / "sm100/demo.so");
    plugin.build(root / "generic/demo.so");
    return audit();
  };
  EXPECT_EQ(build_both().problems(), "[]");
  plugin.extra_source = "int launch(void) { return 0; }";
  EXPECT_MENTIONS(build_both().problem("symbol-clash"), "warning", "launch");
  plugin.extra_source =
      R"(__asm__(".pushsection .data; .globl cache; .type cache, %gnu_unique_object;"
                                   "cache: .long 0; .popsection");)";
  EXPECT_MENTIONS(build_both().problem("symbol-clash"), "error", "1 inline static", "cache");
}

TEST_F(AuditFolder, FindsDifferentLibrariesOfOneSoname) {
  for (const std::string variant : {"sm100", "generic"}) {
    const std::string helper =
        build_library(root / (variant + "/libhelper.so.1"), "int " + variant + ";");
    FakePlugin{.flags = {helper, "-Wl,-rpath,$ORIGIN"}}.build(root / (variant + "/demo.so"));
  }
  EXPECT_MENTIONS(audit().problem("soname-clash"), "error", "sm100/libhelper.so.1");
  copy_file(root / "sm100/libhelper.so.1", root / "generic/libhelper.so.1");
  EXPECT_EQ(audit({"--require", "sm90"}).problems(), "[]");
}

TEST_F(AuditFolder, FindsVariantsThatDisagree) {
  FakePlugin{}.build(root / "sm100/demo.so");
  FakePlugin{.ops = {"identify(Tensor! out, int extra)"}}.build(root / "generic/demo.so");
  FakePlugin{.name = "other"}.build(root / "sm80/demo.so");
  std::string bytes = read_file(root / "sm100/demo.so");
  bytes[offsetof(Elf64_Ehdr, e_machine)] = EM_PPC64;
  write_file(root / "sm90/demo.so", bytes);
  const Audited audited = audit();
  EXPECT_MENTIONS(audited.problem("schema-mismatch"), "int extra");
  EXPECT_MENTIONS(audited.problem("not-a-plugin"), "sm80/demo.so is the plugin 'other'");
  EXPECT_MENTIONS(audited.problem("wrong-cpu"), "sm90/demo.so for ppc64");
}

TEST_F(AuditFolder, NamesDamagedFilesAndSurvivesOddOnes) {
  lay_out_like_sgl_kernel();
  write_file(root / "sm90/ops.abi3.so", read_file(root / "sm90/ops.abi3.so").substr(0, 3000));
  write_file(root / "\033[31m.so", "");
  write_file(root / "libdev.so", "INPUT(libdev.so.1)\n");
  make_link("ops.abi3.so", root / "sm100/ops.so");
  make_link(".", root / "loop");
  make_link(".", root / "sm100/sm80");
  ASSERT_EQ(mkfifo((root / "pipe.so").c_str(), 0600), 0);
  const Audited audited = audit();
  EXPECT_EQ(audited.status, 1);
  EXPECT_MENTIONS(audited.problem("truncated"), "sm90/ops.abi3.so");
  EXPECT_MENTIONS(audited.problem("unreadable"), "pipe.so is a FIFO");
  EXPECT_EQ(audited.problem("not-a-library"), "error: \033[31m.so is empty.\n");
  EXPECT_EQ(audited.gets("sm90"), "sm100/ops.abi3.so");
  EXPECT_OMITS(run_archload({"audit", root.path()}).all(), "\033");
  EXPECT_MENTIONS(Audited(root / "sm90/ops.abi3.so").problem("truncated"), "3000 bytes");
  EXPECT_MENTIONS(Audited(root / "absent").error(), "absent does not exist");
}

}  // namespace
}  // namespace archload::test
