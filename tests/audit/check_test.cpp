// `archload check`.
#include <sys/stat.h>

#include "gate.hpp"
#include "support/stand_in.hpp"

namespace archload::test {
namespace {

class Check : public testing::Test {
 protected:
  void SetUp() override { write_file(env / "pyvenv.cfg", "home = /nowhere\n"); }

  std::string site(const std::string& file) const {
    return env / "lib/python3.12/site-packages/" + file;
  }

  void record(const std::string& name, const Arguments& files) const {
    std::string rows;
    for (const std::string& file : files) rows += file + ",sha256=x,1\r\n";
    write_file(site(name + "-1.0.dist-info/RECORD"), rows);
  }

  // A package of one library.
  std::string install(const std::string& name, const std::vector<Images>& units,
                      const Arguments& flags = {}, const std::string& file = "libk.so") const {
    record(name, {name + "/" + file});
    return build_library(site(name + "/" + file), device_code_source(units), flags);
  }

  Result check(Arguments arguments, const Environment& environment = without_gpus()) const {
    arguments.insert(arguments.begin(), {"check", env.path()});
    return run_archload(arguments, {.environment = environment});
  }

  // "NAME: VERDICT;" for each package.
  std::string verdicts(Arguments arguments) const {
    arguments.emplace_back("--json");
    const Result result = check(arguments);
    const nlohmann::json json = nlohmann::json::parse(result.out);
    std::string found;
    for (const auto& package : json.at("packages")) {
      found += package.value("name", "") + ": " + package.value("verdict", "") + ";";
    }
    EXPECT_EQ(result.status, found.find("cannot run") == std::string::npos ? 0 : 1) << found;
    return found;
  }

  const TempDir env;
  const TempDir elsewhere;
};

TEST_F(Check, GivesALineForEachPackageWithDeviceCode) {
  install("fast_ops", {{"sass 90"}});
  install("portable", {{"ptx 80"}});
  install("mixed", {{"sass 90"}, {"sass 100"}});
  install("plain", {});
  EXPECT_EQ(verdicts({"--gpu", "H100"}),
            "mixed: partly;portable: compiles at first use;fast-ops: runs;");
  EXPECT_EQ(verdicts({"--gpu", "H100,B200"}),
            "fast-ops: cannot run;mixed: partly;portable: compiles at first use;");
  EXPECT_MENTIONS(check({"--gpu", "RTX 5090"}).out,
                  "fast_ops/libk.so has no code for sm120, only SASS 90",
                  "Install a build that has sm120", "Cannot run, 2 of 3: fast-ops, mixed");
  EXPECT_EQ(verdicts({"--gpu", "RTX 5090", "--exclude", "Fast_Ops", "--exclude", "*/mixed/*"}),
            "portable: compiles at first use;");
}

TEST_F(Check, AnEnvironmentInsideThisOneIsNotPartOfIt) {
  install("ops", {{"sass 90"}});
  write_file(env / "inner/pyvenv.cfg", "");
  build_library(env / "inner/lib/libold.so", device_code_source({{"sass 80"}}));
  EXPECT_EQ(verdicts({"--gpu", "H100"}), "ops: runs;");
  EXPECT_MENTIONS(run_archload({"check", "--gpu", "RTX", "5090"}).err, "'RTX'");
}

TEST_F(Check, WithNoArgumentsJudgesThisEnvironmentOnThisMachine) {
  install("ops", {{"sass 90", "ptx 90 isa 8.0"}});
  install("newer", {{"sass 90 isa 1.8"}});
  const auto here = [&](const char* gpus, Environment more,
                        const Arguments& arguments = {"check"}) {
    more.emplace("VIRTUAL_ENV", env.path());
    return run_archload(arguments, {.environment = with_gpus(gpus, more)});
  };
  EXPECT_MENTIONS(here("9.0", {}).out, "No fault in 2 packages");
  EXPECT_MENTIONS(here("9.0,8.0", {}).out, "Cannot run, 2 of 2");
  EXPECT_MENTIONS(here("9.0", {}, {"check", "--driver", "570.124"}).out, "1 of 2: newer",
                  "driver to 580");
  EXPECT_MENTIONS(here("9.0", {{"CUDA_FORCE_PTX_JIT", "1"}}).out, "1 of 2: newer",
                  "CUDA_FORCE_PTX_JIT");
  EXPECT_EQ(here("", {}).status, 2);
  EXPECT_MENTIONS(here("", {}).err, "--gpu H100");
  EXPECT_MENTIONS(here("9.0", {}, {"doctor"}).out, "archload check");

  const std::string python =
      write_file(elsewhere / "python3", "#!/bin/sh\necho '" + env.path() + "'\n");
  chmod(python.c_str(), 0755);
  EXPECT_MENTIONS(
      here("9.0", {{"VIRTUAL_ENV", ""}, {"CONDA_PREFIX", ""}, {"PATH", elsewhere.path()}}).out,
      "No fault in 2");
}

TEST_F(Check, AcceptsWhatNvidiasLibrariesDoByDesign) {
  install("nvidia_cublas", {{"sass 90"}, {"sass 100"}}, {}, "libcublas.so.12");
  record("nvidia_cublas", {"nvidia_cublas/libcublas.so.12", "nvidia_cublas/transport_ucx.so.3"});
  build_library(site("nvidia_cublas/transport_ucx.so.3"), "",
                needing(elsewhere, {"libucp-absent.so.0"}));
  // Nothing links the package to it: Python code loads it first.
  install("ops", {{"sass 80", "sass 90"}}, {site("nvidia_cublas/libcublas.so.12")});
  EXPECT_EQ(verdicts({"--gpu", "sm90"}), "nvidia-cublas: runs;ops: runs;");
  EXPECT_EQ(verdicts({"--gpu", "sm80"}), "nvidia-cublas: cannot run;ops: runs;");
}

TEST_F(Check, NamesALibraryThatIsMissingOrBroken) {
  const std::string helper =
      install("helper", {}, needing(elsewhere, {"libcudart.so.99"}), "libhelper.so");
  install("ops", {{"sass 90"}}, {helper});
  EXPECT_MENTIONS(check({"--gpu", "sm90"}).out, "libhelper.so, which needs libcudart.so.99",
                  "pip install nvidia-cuda-runtime");
  write_file(helper, read_file(helper).substr(0, 1000));
  EXPECT_EQ(verdicts({"--gpu", "sm90"}), "helper: cannot run;ops: cannot run;");
  EXPECT_MENTIONS(check({"--gpu", "sm90"}).out, "helper/libhelper.so is truncated");
}

TEST_F(Check, NamesWhatItCouldNotRead) {
  write_file(site("tool/mac.so"), "\xcf\xfa\xed\xfe");
  make_link("gone", site("tool/libgone.so"));
  write_file(env / "conda-meta/cut-1-0.json", "{");
  const Result result = check({"--gpu", "sm90"});
  EXPECT_EQ(result.status, 0);
  EXPECT_MENTIONS(result.out, "mac.so is a macOS binary", "libgone.so is a link that leads nowhere",
                  "cut-1-0.json");
}

TEST_F(Check, OneBuildThatRunsIsEnoughAndOneModuleThatDoesNotIsPartly) {
  install("fancy", {{"sass 80", "sass 120"}}, {}, "generic/ops.so");
  foreign(site("fancy/sm90/ops.so"), {"sass 90"});
  record("fancy_sm90", {"fancy/sm90/ops.so"});
  EXPECT_EQ(verdicts({"--gpu", "sm120"}), "fancy: runs;fancy-sm90: runs;");
  foreign(site("fancy/a,b.so"), {"sass 90a"});
  foreign(site("fancy/libcublas.so.12"), {"ptx 70"});
  record("fancy",
         {"fancy/generic/ops.so", "\"../site-packages/fancy/a,b.so\"", "fancy/libcublas.so.12"});
  EXPECT_EQ(verdicts({"--gpu", "sm120"}), "fancy: partly;fancy-sm90: runs;");
  EXPECT_EQ(verdicts({"--gpu", "sm75"}), "fancy: cannot run;fancy-sm90: cannot run;");
}

TEST_F(Check, NeitherAHelperThatRunsNorAnotherVariantHidesAFault) {
  const std::string helper = foreign(site("big/libhelper.so"), {"ptx 80"});
  build_library(site("big/libbig.so"),
                device_code_source({{"sass 90"}}) + "char table[99999] = {1};", {helper});
  EXPECT_EQ(verdicts({"--gpu", "sm120"}), "big: cannot run;");
  write_file(site("big/sm90/libbig.so"), "\177ELF");
  EXPECT_MENTIONS(check({"--gpu", "sm90"}).out, "sm90/libbig.so is truncated");
}

TEST_F(Check, ReadsCondaPrefixesLooseCodeAndLinkedInstalls) {
  install("torch", {{"sass 90"}});
  write_file(env / "conda-meta/pytorch-2-0.json",
             R"({"name": "pytorch", "files": ["lib/python3.12/site-packages/torch/libk.so"]})");
  foreign(env / "pkgs/old/libk.so", {"sass 70"});
  make_link(write_file(elsewhere / "cache/k.cubin", cubin_for("80")), site("cubins/k.cubin"));
  foreign(env / "opt/libk.so", {"sass 90"});
  EXPECT_EQ(verdicts({"--gpu", "sm90"}), "cubins: cannot run;opt/: runs;pytorch: runs;");
}

TEST_F(Check, AnImageHasOnlyItsOwnLibraries) {
  remove_all(env / "pyvenv.cfg");
  const std::string outside = build_library(elsewhere / "libnuma.so.1");
  foreign(env / "usr/lib/libk.so", {"sass 90"}, {outside, "-Wl,-rpath," + elsewhere.path()});
  write_file(env / "var/lib/dpkg/info/libk1:amd64.list", "/.\n/usr/lib/libk.so\n");
  EXPECT_EQ(verdicts({"--gpu", "sm90"}), "libk1: cannot run;");
  build_library(env / "opt/libother.so");
  make_link("/opt/libother.so", env / "usr/lib/libnuma.so.1");
  EXPECT_EQ(verdicts({"--gpu", "sm90"}), "libk1: runs;");
}

TEST_F(Check, RefusesWhatIsNoEnvironmentOrNoGpu) {
  EXPECT_MENTIONS(run_archload({"check", env / "pyvenv.cfg", "--gpu", "H100"}).err,
                  "archload audit");
  EXPECT_MENTIONS(run_archload({"check", env / "gone", "--gpu", "H100"}).err, "does not exist");
  for (const char* gpu : {"", "cpu", "Radeon"}) EXPECT_EQ(check({"--gpu", gpu}).status, 2) << gpu;
}

}  // namespace
}  // namespace archload::test
