// Device code outside a library's own section: loose, in archives, in programs and among data.
#include "fuzz/image_properties.hpp"
#include "fuzz/mutations.hpp"
#include "gate.hpp"

namespace archload::test {
namespace {

class Anywhere : public Gate {
 protected:
  std::string compile(const std::string& output, const std::string& source,
                      const char* flag) const {
    const Result built = run({ARCHLOAD_TEST_C_COMPILER, flag, "-o", output,
                              write_file(elsewhere / "unit.c", source + "int main(void) {}")});
    EXPECT_EQ(built.status, 0) << built.all();
    return output;
  }

  std::string data_source(const std::string& data) const {
    return section_source(".rodata", write_file(elsewhere / "data", data));
  }

  static std::string conda(const std::string& path, const std::string& files) {
    const std::string end(1024, '\0');
    const std::string index = R"({"subdir": "linux-64", "depends": []})";
    return write_zip(path,
                     {{"info-k.tar.zst", zstd_frame(tar_entry("info/index.json", index) + end)},
                      {"pkg-k.tar.zst", zstd_frame(files + end)}});
  }
};

TEST_F(Anywhere, EachKindOfFileIsJudged) {
  const std::string unit = device_code_source({{"sass 80"}});
  write_file(root / "a/one.cubin", cubin_for("80"));
  write_file(root / "b/two.fatbin", container({entry("sass 80 lz4", cubin({kFill}))}));
  write_file(root / "c/three.ptx", ptx_for("100"));
  write_file(root / "d/four.bin", cubin_for("80"));
  write_file(root / "libfive.a",
             static_archive({"odd", read_file(compile(root / "six.o", unit, "-c"))}));
  compile(root / "server", unit, "-O0");
  compile(root / "tool", "", "-O0");
  EXPECT_MENTIONS(unmet("sm90"), "one.cubin has no code", "two.fatbin", "three.ptx", "four.bin",
                  "libfive.a", "six.o", "server");
  EXPECT_OMITS(text(), "tool");
  EXPECT_EQ(audit({"--require", "sm80", "--exclude", "*.ptx"}).problems(), "[]");
  for (const char* file : {"a/one.cubin", "b/two.fatbin", "libfive.a", "server"}) {
    EXPECT_MENTIONS(run_archload({"inspect", root / file}).out, "sass  80 ");
    EXPECT_EQ(Audited(root / file, {"--require", "sm80"}).problems(), "[]") << file;
  }
}

TEST_F(Anywhere, FilesThatDifferOnlyInTheirArchitectureAreAlternatives) {
  write_file(root / "k/gemm_d80_sm80.cubin", cubin_for("80", {kGemm1}));
  write_file(root / "k/gemm_d80_sm_90a.cubin", cubin_for("90a", {kGemm1}));
  write_file(root / "k/sm80/fill.cubin", cubin_for("80", {kFill}));
  EXPECT_EQ(unmet("sm80"), "");
  EXPECT_MENTIONS(unmet("sm90"), "k/*.cubin", "fill.cubin (partial)");
  EXPECT_EQ(lacking(audit({"--kernels"}), "sm90"), kFill + " missing;");
  write_file(root / "k/fill.ptx", ptx_for("80", "8.4"));
  EXPECT_EQ(unmet("sm90", {"--driver", "12.4"}), "");
  EXPECT_NE(unmet("sm90", {"--driver", "12.2"}), "");
  EXPECT_EQ(audit().json["files"][0]["loose_files"].size(), 4);
}

TEST_F(Anywhere, ImagesAmongDataCount) {
  for (const std::string& image :
       {cubin_for("90a"), container({entry("sass 90a zstd", cubin({kFill}))}),
        ptx_for("90a") + '\0'}) {
    // Unaligned, across the edge of the reader's first step, and beside marks that start nothing.
    const std::string noise = "\177ELF\2\1\1 .target sm_80 \x50\xed\x55\xba\x01";
    build_library(root / "libops.so", device_code_source({{"ptx 75"}}) +
                                          data_source(noise + std::string(481, 'x') + image));
    EXPECT_EQ(audit().json["files"][0]["embedded_images"][0]["arch"], "90a");
    EXPECT_EQ(unmet("sm90"), "");
    EXPECT_MENTIONS(unmet("sm120"), "1 of 2");
  }
  build_library(root / "libops.so", data_source(cubin_for("80") + cubin_for("90")));
  EXPECT_EQ(unmet("sm80,sm90"), "");
  EXPECT_MENTIONS(unmet("sm120"), "only SASS 80, 90");
}

TEST_F(Anywhere, WhatCannotBeReadIsNamedAndFails) {
  foreign(root / "ops.so", {"sass 90"});
  const std::string fatbin = container({entry("sass 90", cubin_for("90"))});
  const std::string baseline = save_baseline();
  const std::tuple<const char*, std::string, const char*> files[] = {
      {"k.cubin", "", "is empty"},
      {"k.cubin", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
      {"k.cubin", cubin_for("90").substr(0, 100), "truncated"},
      {"k.fatbin", fatbin.substr(0, 100), "truncated"},
      {"k.fatbin", fatbin + "and then something else", "cannot read"},
      {"k.ptx", "mov.u32 %r1, 1;", "no .target"},
      {"k.cubin.gz", "\x1f\x8b", "cannot read"},
      {"libk.a", static_archive({fatbin}).substr(0, 100), "truncated"},
      {"libk.a", "!<thin>\n", "thin archive"}};
  for (const auto& [name, content, cause] : files) {
    write_file(root / name, content);
    const Audited audited = audit({"--require", "sm90", "--baseline", baseline});
    EXPECT_EQ(audited.status, 1) << name;
    EXPECT_MENTIONS(audited.problems(), name, cause);
    remove_all(root / name);
  }
}

TEST_F(Anywhere, WheelsGiveUpMoreThanTheirLibraries) {
  const std::string program =
      compile(elsewhere / "server", device_code_source({{"sass 80"}}), "-O0");
  const std::string wheel =
      write_zip(root / "k-1-py3-none-any.whl",
                {{"k/a.cubin", cubin_for("80")}, {"k/bin/server", read_file(program)}});
  EXPECT_MENTIONS(Audited(wheel, {"--require", "sm90"}).problem("requirement-not-met"), "k/a.cubin",
                  "k/bin/server");
  EXPECT_MENTIONS(run_archload({"inspect", wheel}).out, "k/a.cubin", "k/bin/server");
}

TEST_F(Anywhere, CondaPackagesAreReadWithTheirLinks) {
  const std::string kernels = foreign(elsewhere / "libk.so.1", {"sass 80"});
  const std::string front =
      build_library(elsewhere / "front.so", "", {kernels, "-Wl,-rpath,$ORIGIN/.."});
  const std::string name = "lib/" + std::string(120, 'p') + "/front.so";
  const std::string files = tar_entry("lib/libk.so.1", "libk.so.1.2", '2') +
                            tar_entry("lib/libk.so.1.2", read_file(kernels)) +
                            tar_entry("x", "143 path=" + name + "\n", 'x') +
                            tar_entry("cut", read_file(front));
  const Audited audited(conda(root / "k-1-0.conda", files), {"--require", "sm90"});
  EXPECT_MENTIONS(audited.problem("requirement-not-met"), name, "only SASS 80");
  EXPECT_EQ(audited.problem("missing-library"), "");
  EXPECT_MENTIONS(run_archload({"inspect", root / "k-1-0.conda"}).out, "libk.so.1.2", "sass  80");

  EXPECT_MENTIONS(Audited(conda(root / "k-2-0.conda", tar_entry("../k.cubin", "x"))).problems(),
                  "unsafe-entry");
  EXPECT_MENTIONS(Audited(conda(root / "k-3-0.conda", files.substr(0, 2000))).error(), "cut short");
  std::string huge = tar_entry("k.txt", "");
  EXPECT_MENTIONS(Audited(conda(root / "k-4-0.conda", huge.replace(124, 3, "777"))).error(),
                  "limit");
}

TEST_F(Anywhere, ReadsWhatNvccWrites) {
  if (std::string(ARCHLOAD_TEST_NVCC).empty()) GTEST_SKIP() << "needs nvcc";
  const std::string source =
      write_file(elsewhere / "k.cu", "__global__ void k(int* x) { *x = 1; }");
  ASSERT_EQ(
      run({ARCHLOAD_TEST_NVCC, "-cubin", "-arch=sm_100a", source, "-o", root / "k.cubin"}).status,
      0);
  EXPECT_EQ(audit().json["images"][0]["arch"], "100a");
  const std::string exact = read_file(root / "k.cubin");
  const bool is_13 = exact.find("release 13") != std::string::npos;
  remove_all(root / "k.cubin");

  // The entry promises the family, as with --enable-tile.
  build(container({entry("sass 100", exact)}));
  EXPECT_EQ(unmet("sm100"), "");
  EXPECT_MENTIONS(unmet("sm103"), "only SASS 100a");
  std::string newer = exact;
  build(container({entry("sass 100 zstd", newer.replace(newer.find("release ") + 8, 4, "13.5"))}));
  EXPECT_MENTIONS(unmet("sm103"), "only SASS 100a");

  // Only the cubin itself tells which runtime is linked in.
  build(container({entry("sass 100 zstd", exact)}));
  EXPECT_EQ(unmet("sm100", {"--driver", "12.9"}).empty(), !is_13);
  expect_properties_hold("contents", check_contents, exact, 1000);
}

TEST_F(Anywhere, MutatedFiles) {
  const std::string object = compile(elsewhere / "k.o", device_code_source({{"sass 80"}}), "-c");
  for (const std::string& seed :
       {cubin_for("90a"), ptx_for("80"), sample_containers(),
        static_archive({read_file(object), cubin_for("80") + ptx_for("90")})}) {
    expect_properties_hold("contents", check_contents, seed, 1000);
  }
  expect_properties_hold("tar", check_tar,
                         tar_entry("x", "14 path=k.ptx\n", 'x') + tar_entry("k", "text") +
                             tar_entry("link", "k", '2') + std::string(512, '\0'));
}

}  // namespace
}  // namespace archload::test
