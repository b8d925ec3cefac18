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

TEST_F(Gate, LargeImagesGiveTheSameKernelsHoweverFarTheyAreUnpacked) {
  constexpr size_t kLarge = 300'000;
  const std::string long_name(150'000, 'k');
  const std::string whole = ptxas_cubin({kFill, long_name, kGemm1}, kLarge);
  std::string unfamiliar = whole;
  unfamiliar.replace(unfamiliar.find("\xff\xff\xff\xff"), 4, "note");
  const std::string lesser = ptxas_cubin({long_name, kFill + "{}"}, kLarge);
  for (const std::string packing : {" lz4", " zstd"}) {
    build(container({entry("sass 75" + packing, unfamiliar), entry("sass 80" + packing, whole),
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

TEST_F(Gate, PrototypesBeforeTheSymbolsNamesDoNotShiftThem) {
  // As long as the prototype, so that a shifted name would still look like one.
  const std::string image = ptxas_cubin({"add"}, 300'000, "#ii");
  build(container({entry("sass 80", image), entry("sass 90 zstd", image)}));
  const Audited audited = audit({"--kernels"});
  EXPECT_EQ(audited.json["files"][0]["kernels"].size(), 1);
  EXPECT_EQ(lacking(audited, "sm90"), "");

  StingyBytes start(image);
  const auto kernels = host::read_leading_kernels(start).value_or(std::vector<host::Kernel>{});
  ASSERT_EQ(kernels.size(), 1);
  EXPECT_EQ(kernels[0].name, "add");
}

TEST_F(Gate, SassStandsInOnlyForThePtxThatItWasCompiledFrom) {
  const auto compiled_from = [](int source, bool in_note) {
    std::string image = cubin({kFill});
    image[EI_ABIVERSION] = in_note ? 8 : 7;
    image[offsetof(Elf64_Ehdr, e_flags) + 2] = static_cast<char>(in_note ? 90 : source);
    const std::string note("\xe8\x03\0\0NVIDIA Corp\0\x02\0", 18);
    return image + note + static_cast<char>(in_note ? source : 90) + std::string(5, '\0');
  };
  // Real PTX would have the kernels of its SASS. This shows which of the two was read.
  const std::string other = entry("ptx 90 zstd", ptx({kGemm1}));
  for (const bool in_note : {false, true}) {
    build(container({other, entry("sass 90", compiled_from(90, in_note))}));
    EXPECT_EQ(lacking(audit({"--kernels"}), "sm120"), "");
    build(container({other, entry("sass 90 zstd", compiled_from(80, in_note))}));
    EXPECT_EQ(lacking(audit({"--kernels"}), "sm120"), kFill + " missing;");
    build(container({other, entry("sass 90a lz4", compiled_from(90, in_note))}));
    EXPECT_EQ(lacking(audit({"--kernels"}), "sm120"), kFill + " missing;");
  }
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
