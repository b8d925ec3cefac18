// `archload audit --kernels`.
#include "fuzz/image_properties.hpp"
#include "gate.hpp"

namespace archload::test {
namespace {

TEST_F(Gate, KernelsComeFromTheImageThatEachGpuPicks) {
  build(container({entry("sass 80 lz4", cubin({kFill, kGemm1 + "{}", "idle{}"})),
                   entry("sass 90", cubin({kFill + "{}", kGemm1 + "{}", "idle{}"})),
                   entry("sass 90a zstd", cubin({kFill, kGemm1, "idle{}"})),
                   entry("ptx 90 zstd", ptx({kFill, kGemm1 + "{}", "idle{}"}))}) +
        container({concatenated(
            {entry("sass 90", cubin({kGemm2})), entry("sass 100", cubin({kGemm2}))})}));
  const Audited audited = audit({"--kernels"});
  EXPECT_EQ(audited.status, 0);
  EXPECT_EQ(audited.json["files"][0]["kernels"].size(), 4);
  EXPECT_EQ(lacking(audited, "sm90"), "");
  EXPECT_EQ(lacking(audited, "sm86"), kGemm1 + " empty;" + kGemm2 + " missing;");
  EXPECT_EQ(lacking(audited, "sm103"), kGemm1 + " empty;");
  EXPECT_MENTIONS(lacking(audited, "sm87"), kFill + " unknown");
  EXPECT_MENTIONS(audited.problem("empty-kernels"), "warning", "sm120", "fast::gemm");
  EXPECT_MENTIONS(text({"--kernels"}), "4 kernels in libops.so:", "sm70 sm75: none", "sm90: all",
                  "sm80 sm86 sm89 sm120 sm121: 1 missing, 1 empty", "1 missing  fast::gemm");
  EXPECT_FALSE(audit().json["files"][0].contains("kernels"));
}

TEST_F(Gate, AnImageThatCannotBeUnpackedIsNeverTakenForOneWithoutKernels) {
  std::string bomb = entry("sass 90 zstd", cubin({kFill}));
  bomb[56 + 4] = 1;  // four more gigabytes
  for (const std::string& unreadable : {bomb, entry("sass 90 lz4", "not a cubin")}) {
    build(container({entry("sass 80", cubin({kFill})), unreadable}));
    const Audited audited = audit({"--kernels"});
    EXPECT_EQ(lacking(audited, "sm90"), kFill + " unknown;");
    EXPECT_MENTIONS(audited.problem("unread-images"), "libops.so has 1 image");
  }
}

TEST_F(Gate, LargeImagesGiveTheSameKernelsHoweverTheyArePacked) {
  constexpr size_t kLarge = 300'000;
  const std::string long_name(150'000, 'k');
  const std::string whole = cubin({kFill, long_name, kGemm1}, kLarge);
  const std::string lesser = cubin({long_name, kFill + "{}"}, kLarge);
  for (const std::string packing : {" lz4", " zstd"}) {
    build(container({entry("sass 75" + packing, whole), entry("sass 80" + packing, whole),
                     entry("sass 90" + packing, lesser),
                     concatenated({entry("sass 100", whole), entry("sass 120", lesser)})}));
    const Audited audited = audit({"--kernels"});
    EXPECT_EQ(audited.json["files"][0]["kernels"].size(), 3);
    for (const char* gpu : {"sm75", "sm80", "sm100"}) EXPECT_EQ(lacking(audited, gpu), "") << gpu;
    for (const char* gpu : {"sm90", "sm120"}) {
      EXPECT_EQ(lacking(audited, gpu), kFill + " empty;" + kGemm1 + " missing;") << gpu;
    }
  }
}

TEST_F(Gate, PtxHasItsOwnKernelsWhateverSassLiesBesideIt) {
  build(container({entry("ptx 90 zstd", ptx({kGemm1})), entry("sass 90", cubin({kFill}))}));
  EXPECT_EQ(lacking(audit({"--kernels"}), "sm120"), kFill + " missing;");
}

TEST_F(Gate, ReadsWhatNvccWritesAlsoAfterSlimming) {
  if (std::string(ARCHLOAD_TEST_NVCC).empty()) GTEST_SKIP() << "needs nvcc";
  const std::string source = write_file(elsewhere / "k.cu", R"(
    extern "C" __global__ void store(int* x) { *x = 1; }
    extern "C" __global__ void hopper_only(int* x) {
    #if __CUDA_ARCH__ == 900
      *x = 2;
    #endif
    })");
  const Result built =
      run({ARCHLOAD_TEST_NVCC, "-fatbin", "-Xfatbin=-compress-all", source,
           "-gencode=arch=compute_75,code=compute_75", "-gencode=arch=compute_80,code=sm_80",
           "-gencode=arch=compute_90,code=sm_90", "-o", elsewhere / "k.fatbin"});
  ASSERT_EQ(built.status, 0) << built.all();
  build(read_file(elsewhere / "k.fatbin"));
  const Audited audited = audit({"--kernels"});
  EXPECT_EQ(lacking(audited, "sm90"), "");
  EXPECT_EQ(lacking(audited, "sm80"), "hopper_only empty;");
  EXPECT_EQ(lacking(audited, "sm120"), "hopper_only empty;");

  const std::string baseline = save_baseline({"--kernels"});
  ASSERT_EQ(run_archload({"slim", root.path(), "--gpu", "sm90", "--in-place"}).status, 0);
  EXPECT_EQ(audit({"--baseline", baseline, "--gpu", "sm90"}).problems(), "[]");
}

TEST_F(Gate, EachLibraryHasItsOwnKernelsThoughItsImagesLieWhereAnothersDo) {
  for (const std::string name : {"a", "b", "c", "d", "e", "f"}) {
    library_of(root / "lib" + name + ".so", container({entry("sass 90 zstd", cubin({name}))}));
  }
  const Audited audited = audit({"--kernels"});
  std::string found;
  for (const auto& file : audited.json.at("files")) {
    for (const auto& kernel : file.at("kernels")) found += kernel.value("name", "");
    found += ';';
  }
  EXPECT_EQ(found, "a;b;c;d;e;f;");
}

}  // namespace
}  // namespace archload::test
