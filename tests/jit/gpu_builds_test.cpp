// Builds for a GPU, which need nvcc but no GPU.
#include <csignal>
#include <utility>

#include "jit/gpu_fixture.hpp"
#include "support/libraries.hpp"

namespace archload::test {
namespace {

TEST_F(GpuBuild, EachKindOfGpuGetsItsOwnSassAndAHitStartsNoProcess) {
  SKIP_WITHOUT_NVCC();
  use_nvcc();
  environment["STAND_IN_GPUS"] = "8.6,9.0";
  write_file(source, plugin_source("\"gpu\"", "#ifndef ARCHLOAD_WITH_CUDA\n#error\n#endif"));
  EXPECT_MENTIONS(load().all(), "building demo for sm86 with nvcc", "SASS for sm86; precise math");
  const Result facts = run_archload({"inspect", "--json", cached(".so").at(0)});
  EXPECT_MENTIONS(facts.out, R"("arch": "86")");
  EXPECT_OMITS(facts.out, R"("ptx")");

  // As while an image is built, and then where it runs, with a GPU and perhaps no nvcc.
  EXPECT_MENTIONS(load({"--gpu", "sm90"}).out, "SASS for sm90; precise math");
  EXPECT_EQ(loaded_version({"--device", "1"}), "gpu");
  EXPECT_EQ(compilations(), 2);
  const std::string nvcc = std::exchange(environment["CUDACXX"], dir / "gone");
  EXPECT_EQ(loaded_version({"--device", "1"}), "gpu");
  EXPECT_MENTIONS(load({"--gpu", "sm86", "--driver", "11.4"}).first_line(),
                  "in the cache that was built with CUDA", "the driver is for CUDA 11.4");
  environment["CUDACXX"] = nvcc;

  environment["ASAN_OPTIONS"] = "verify_asan_link_order=0";
  environment["LD_PRELOAD"] =
      build_library(dir / "no_spawn.so", "#include <stdlib.h>\nint posix_spawn() { abort(); }");
  EXPECT_EQ(loaded_version(), "gpu");
  EXPECT_MENTIONS(explain().out, "is built already");
  EXPECT_EQ(load({"--gpu", "sm80"}).status, 128 + SIGABRT);
}

TEST_F(GpuBuild, MathIsFastUnderSm90OrByAFlag) {
  SKIP_WITHOUT_NVCC();
  use_nvcc();
  copy_file(source, root + "/sm90/demo.cu");
  EXPECT_MENTIONS(load({"--gpu", "sm90"}).out, "/sm90/demo.cu", "SASS for sm90; fast math");
  EXPECT_MENTIONS(explain({"--gpu", "sm90", "--precise"}).first_line(), source);
  write_file(root + "/demo.build.json", R"({"flags": ["--use_fast_math"]})");
  EXPECT_MENTIONS(explain({"--gpu", "sm80"}).out, "fast math");
  EXPECT_MENTIONS(load({"--gpu", "sm80", "--precise"}).first_line(), "precise math is required");
}

TEST_F(GpuBuild, PathsHoldSpacesQuotesDollarsAndAccents) {
  SKIP_WITHOUT_NVCC();
  const std::string odd = dir / "a b'c\"d$e`touch ran`$(touch ran),\xc3\xa9";
  // A toolkit of links, in which nvcc finds its other parts.
  const std::filesystem::path real =
      std::filesystem::canonical(ARCHLOAD_TEST_NVCC).parent_path().parent_path();
  environment["CUDACXX"] = ARCHLOAD_TEST_NVCC;
  if (exists(real / "bin/nvcc.profile")) {
    for (const std::string folder : {"", "bin"}) {
      for (const auto& entry : std::filesystem::directory_iterator(real / folder)) {
        const std::string name = entry.path().filename();
        if (name != "bin" && name != "nvcc")
          make_link(entry.path(), odd + "/cuda/" + folder + "/" + name);
      }
    }
    environment["CUDACXX"] = test::copy_file(real / "bin/nvcc", odd + "/cuda/bin/nvcc");
  }
  environment["CUDAHOSTCXX"] = make_link(ARCHLOAD_TEST_CXX_COMPILER, odd + "/bin/c++");
  environment["TMPDIR"] = make_folder(odd + "/tmp");
  move_cache(odd + "/cache");
  root = odd + "/root";
  const std::string header = write_file(odd + "/it's $h\xc3\xa9re/v $1.h", "#define FIRST \"a\"");
  write_file(root + "/demo/my \"kernel\" $x.cu",
             plugin_source("FIRST SECOND", "#include <v $1.h>"));
  write_file(root + "/demo.build.json",
             R"({"include_dirs": ["../it's $h\u00e9re"], "flags": ["-DSECOND=\"`b`, $c\""]})");

  const auto load_in_dir = [&] {
    return run(command("load", {"--gpu", "sm80"}), {environment, dir.path()}).all();
  };
  EXPECT_MENTIONS(load_in_dir(), "version a`b`, $c");
  EXPECT_FALSE(exists(dir / "ran"));
  EXPECT_OMITS(load_in_dir(), "building");
  write_file(header, "#error changed");
  EXPECT_MENTIONS(load_in_dir(), "re/v $1.h:1:2: error: #error changed");
}

TEST_F(GpuBuild, AFlagThatCannotWorkIsRefused) {
  put_first_on_path(toolkit("12.0", "80"));
  write_file(root + "/demo.build.json", R"({"cuda_flags": ["-Xptxas=`id`"]})");
  EXPECT_MENTIONS(load({"--gpu", "sm80"}).first_line(), "'-Xptxas=`id`'", "shell");
  write_file(root + "/demo.build.json", R"({"flags": ["-rdc=true"]})");
  EXPECT_MENTIONS(load({"--gpu", "sm80"}).first_line(), "'-rdc=true'", "CMake");
}

TEST_F(GpuBuild, AnNvccThatIsTooOldIsPassedOver) {
  SKIP_WITHOUT_NVCC();
  use_nvcc();
  put_first_on_path(toolkit("11.4", "70 80") + ":" + dir / "bin");
  EXPECT_EQ(loaded_version({"--gpu", "sm90"}), "one");
  EXPECT_EQ(loaded_version({"--gpu", "sm90"}), "one");
  EXPECT_EQ(compilations(), 1);
}

TEST_F(GpuBuild, AnNvccThatIsTooNewForTheDriverIsPassedOver) {
  put_first_on_path(toolkit("13.1", "80 90") + ":" + toolkit("12.4", "80 90"));
  EXPECT_MENTIONS(explain({"--gpu", "sm90", "--driver", "13.0"}).out, "with nvcc 13.1");
  EXPECT_MENTIONS(explain({"--gpu", "sm90", "--driver", "12.2"}).out, "with nvcc 12.4");
}

TEST_F(GpuBuild, WhenNoNvccFitsAllAreListed) {
  put_first_on_path(toolkit("11.4", "70 80") + ":" + toolkit("12.4", "80 90"));
  const std::string from_pip = dir / "site/nvidia/cu13/bin/nvcc";
  copy_file(toolkit("13.0", "90 120") + "/nvcc", from_pip);
  const Result result = load({"--gpu", "sm35", "--site-packages", dir / "site"});
  EXPECT_MENTIONS(result.first_line(),
                  "cuda-11.4/bin/nvcc (via PATH) is CUDA 11.4, too new for sm35",
                  "cuda-12.4/bin/nvcc", from_pip + " (via pip)", "CUDA_HOME");
  EXPECT_FALSE(exists(cache));
  environment["STAND_IN_GPUS"] = "3.5";
  EXPECT_MENTIONS(run_archload({"doctor"}, {environment}).out, "CUDA 11.4, for sm70 to sm80",
                  "unfit-nvcc");
}

TEST_F(GpuBuild, WithoutAToolkitTheCpuCodeStillBuilds) {
  environment["CUDACXX"] = dir / "absent/nvcc";
  environment["STAND_IN_GPUS"] = "9.0";
  EXPECT_MENTIONS(load().first_line(), "needs an nvcc for sm90", "absent/nvcc");
  EXPECT_EQ(loaded_version({"--gpu", "cpu"}), "one");
}

}  // namespace
}  // namespace archload::test
