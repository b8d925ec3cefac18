// Toolkits that are old, broken or oddly laid out, and the C++ compiler that nvcc runs.
#include "jit/gpu_fixture.hpp"

namespace archload::test {
namespace {

namespace fs = std::filesystem;

class Toolkits : public GpuBuild {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_NVCC();
    const std::string report = run({ARCHLOAD_TEST_NVCC, "--dryrun", "-c", "x.cu"}).all();
    const size_t start = report.find("_HERE_=") + 7;
    real = fs::canonical(report.substr(start, report.find('\n', start) - start)).parent_path();
    write_file(source, small_plugin("\"one\""));
    environment["CXX"] = environment["CUDAHOSTCXX"] = "";
    environment["CUDACXX"] = real / "bin/nvcc";
  }

  // The real toolkit as links, without the parts named. Returns its nvcc.
  std::string linked_toolkit(const Arguments& without = {}) const {
    const fs::path top = dir / "linked";
    for (const std::string folder : {"", "bin", "nvvm", "nvvm/bin"}) {
      for (const auto& entry : fs::directory_iterator(real / folder)) {
        const std::string part = fs::path(folder) / entry.path().filename();
        if (std::ranges::count(without, part) == 0 && part != "bin" && part != "nvvm" &&
            part != "nvvm/bin") {
          make_link(entry.path(), top / part);
        }
      }
    }
    return top / "bin/nvcc";
  }

  // Its back end writes PTX that its assembler is too old to read.
  std::string mixed_toolkit() const {
    const std::string nvcc = linked_toolkit({"nvvm/bin/cicc"});
    write_script(dir / "linked/nvvm/bin/cicc",
                 "'" + (real / "nvvm/bin/cicc").string() + R"(' "$@" || exit
      for last; do :; done; sed -i 's/^\.version .*/.version 99.1/' "$last")");
    return nvcc;
  }

  // The real nvcc, claiming another release and other GPUs.
  std::string posing_as(const std::string& release, const std::string& gpus) const {
    const std::string nvcc = toolkit(release, gpus) + "/nvcc";
    std::string script = read_file(nvcc);
    script.replace(script.find("exit 1"), 6, "exec '" + (real / "bin/nvcc").string() + "' \"$@\"");
    return write_file(nvcc, script);
  }

  std::string too_new_compiler(const std::string& name) const {
    return write_script(dir / name, "exec '" ARCHLOAD_TEST_CXX_COMPILER
                                    "' -U__GNUC__ -D__GNUC__=99 -U__clang__ \"$@\"");
  }

  Result doctor() const { return run_archload({"doctor"}, {environment}); }

  const Arguments for_sm90{"--gpu", "sm90"};
  fs::path real;
};

constexpr const char* kPipCommand = R"(pip install "cuda-toolkit[nvcc,cccl,crt,nvvm,cudart]==)";

TEST_F(Toolkits, MixedPartsAreNamedAndTheNextToolkitBuilds) {
  environment["CUDACXX"] = mixed_toolkit();
  const Result alone = load(for_sm90);
  EXPECT_MENTIONS(alone.first_line(), "linked/bin/nvcc", "different releases", kPipCommand);
  EXPECT_OMITS(alone.first_line(), "does not compile");
  EXPECT_MENTIONS(doctor().out, "unfit-nvcc", "different releases", kPipCommand);

  put_first_on_path(dir / "linked/bin:" + (real / "bin").string());
  EXPECT_MENTIONS(load(for_sm90).all(), "different releases", "trying other", "version one");
  const std::string checked = doctor().out;
  EXPECT_MENTIONS(checked, (real / "bin/nvcc").string() + " built a kernel for sm80");
  EXPECT_OMITS(checked, "unfit-nvcc");
}

TEST_F(Toolkits, AMissingPartIsTheToolkitsFault) {
  environment["CUDACXX"] = linked_toolkit({"nvvm/bin/cicc"});
  EXPECT_MENTIONS(load(for_sm90).first_line(), "lacks NVVM", kPipCommand);
  write_file(source, small_plugin("\"one\"", "#include <cub/of_another_release.cuh>"));
  EXPECT_MENTIONS(load(for_sm90).first_line(), "lacks the CCCL headers", kPipCommand);
  write_file(source, small_plugin("\"one\"", "#include <mine.cuh>"));
  EXPECT_MENTIONS(load(for_sm90).first_line(), "does not compile", "mine.cuh");
}

TEST_F(Toolkits, AnErrorInOthersHeadersIsBlamedByATrial) {
  const std::string clash = write_file(dir / "system/clash.h", "#error from the C library");
  write_file(source, small_plugin("\"one\"", "#include \"" + clash + "\""));
  EXPECT_MENTIONS(load(for_sm90).first_line(), "does not compile", "from the C library");
  environment["CUDAHOSTCXX"] = write_script(
      dir / "bin/g++", "case $* in *-D__NVCC__*) set -- -include '" + clash +
                           "' \"$@\";; esac\nexec '" ARCHLOAD_TEST_CXX_COMPILER "' \"$@\"");
  EXPECT_MENTIONS(load(for_sm90).first_line(), "cannot build even a small kernel",
                  "from the C library", "CUDAHOSTCXX");
}

TEST_F(Toolkits, AFarmOfLinksBuilds) {
  linked_toolkit({"bin/nvcc"});
  make_link(test::copy_file(real / "bin/nvcc", dir / "store/nvcc"), dir / "linked/bin/nvcc");
  environment["CUDACXX"] = make_link("../linked/bin/nvcc", dir / "elsewhere/nvcc");
  EXPECT_EQ(loaded_version(for_sm90), "one");
}

TEST_F(Toolkits, TheDriverIsLinkedWhereThereIsNoStub) {
  environment["CUDACXX"] = linked_toolkit({"bin/nvcc.profile"});
  write_file(dir / "linked/bin/nvcc.profile",
             read_file(real / "bin/nvcc.profile") + "\nLIBRARIES = \"-L" + dir / "lib\"\n");
  for (const auto& entry : fs::recursive_directory_iterator(real)) {
    if (entry.path().filename() == "libcudart_static.a" && !exists(dir / "lib"))
      make_link(entry.path(), dir / "lib/libcudart_static.a");
  }
  environment["LIBRARY_PATH"] = "";
  environment["STAND_IN_GPUS"] = "9.0";
  write_file(source,
             small_plugin("\"one\"", "extern \"C\" int cuInit(unsigned);\nint used = cuInit(0);"));
  write_file(root + "/demo.build.json", R"({"libraries": ["cuda"]})");
  ASSERT_EQ(loaded_version(), "one");
  EXPECT_MENTIONS(read_file(cached(".inputs").at(0)),
                  std::string(kStandInFolder) + "/libcuda.so.1");
}

TEST_F(Toolkits, NvccKeepsItsOwnChoiceOfCompiler) {
  // As Debian's does: the g++ on PATH is too new for it, and it knows an older one.
  const std::string too_new = too_new_compiler("new/g++");
  too_new_compiler("new/gcc");
  make_link(ARCHLOAD_TEST_CXX_COMPILER, dir / "old/gcc");
  environment["PATH"] = dir / "new:" + getenv("PATH");
  environment["CUDACXX"] =
      write_script(dir / "debian/nvcc", "PATH='" + dir / "old':$PATH exec '" +
                                            (real / "bin/nvcc").string() + "' \"$@\"");
  EXPECT_EQ(loaded_version(for_sm90), "one");
  environment["CXX"] = too_new;
  EXPECT_EQ(loaded_version(for_sm90), "one");
  environment["CUDAHOSTCXX"] = too_new;
  EXPECT_MENTIONS(load(for_sm90).first_line(), "cannot work with " + too_new,
                  "unsupported GNU version", "CUDAHOSTCXX");
}

TEST_F(Toolkits, AHostCompilerCanHaveALauncher) {
  too_new_compiler("new/gcc");
  write_script(dir / "new/launcher", "echo \"$*\" >> '" + log + "'; exec \"$@\"");
  environment["PATH"] = dir / "new:" + getenv("PATH");
  environment["CUDAHOSTCXX"] = "launcher " ARCHLOAD_TEST_CXX_COMPILER;
  EXPECT_EQ(loaded_version(for_sm90), "one");
  EXPECT_MENTIONS(read_file(log), "-D__CUDACC__");
}

TEST_F(Toolkits, AnOlderNvccMakesTheBestImageThatItCan) {
  const auto image_for = [&](const std::string& gpu) {
    remove_all(cache);
    const Result result = load({"--gpu", gpu});
    EXPECT_EQ(result.status, 0) << result.all();
    return run_archload({"inspect", cached(".so").at(0)}).out;
  };
  environment["CUDACXX"] = posing_as("11.8", "80 86 90");
  EXPECT_MENTIONS(image_for("sm90"), "sass  90 ");
  EXPECT_MENTIONS(image_for("sm89"), "sass  86 ");
  EXPECT_MENTIONS(image_for("sm120"), "ptx   90 ");
  if (!mentions(run({ARCHLOAD_TEST_NVCC, "--list-gpu-code"}).out, {"sm_103"})) return;
  environment["CUDACXX"] = posing_as("13.0", "90 100 103 120");
  EXPECT_MENTIONS(image_for("sm107"), "sass  100f ");
}

TEST_F(Toolkits, ADriverThatIgnoresSassGetsPtx) {
  environment["STAND_IN_GPUS"] = "9.0";
  environment["CUDACXX"] = posing_as("12.0", "80 90");
  EXPECT_MENTIONS(load().out, "has SASS");
  environment["CUDA_FORCE_PTX_JIT"] = "1";
  EXPECT_MENTIONS(load().out, "has PTX", "version one");
  environment["CUDA_DISABLE_PTX_JIT"] = "1";
  EXPECT_MENTIONS(load().first_line(), "CUDA_FORCE_PTX_JIT=1 rules out");
}

TEST_F(GpuBuild, AnExactImageBeatsAnEarlierToolkitsInexactOne) {
  put_first_on_path(toolkit("11.4", "70 80") + ":" + toolkit("12.4", "80 290") + ":" +
                    toolkit("12.8", "80 290 292"));
  EXPECT_MENTIONS(explain({"--gpu", "sm292"}).out, "with nvcc 12.8");
  EXPECT_MENTIONS(explain({"--gpu", "sm291"}).out, "with nvcc 12.4");
}

TEST_F(GpuBuild, TheAdviceSuitsTheDriver) {
  environment["CUDACXX"] = toolkit("13.0", "80 90") + "/nvcc";
  const std::string advice = explain({"--gpu", "sm90", "--driver", "12.4"}).first_line();
  EXPECT_MENTIONS(advice, "too new for a driver", "conda install", "cuda-version=12");
  EXPECT_OMITS(advice, "pip install");
}

TEST_F(SourceBuild, DoctorFindsACompilerThatOnlySaysItsVersion) {
  environment["CUDACXX"] = "/nonexistent";
  EXPECT_OMITS(run_archload({"doctor"}, {environment}).out, "no-compiler");
  write_script(environment["CXX"],
               "[ $1 = --version ] || { echo 'ld: cannot find crti.o'; exit 1; }");
  EXPECT_MENTIONS(run_archload({"doctor"}, {environment}).out, "no-compiler", "cannot find crti.o");
}

}  // namespace
}  // namespace archload::test
