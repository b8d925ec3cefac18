// --kernels, the options of the release gate, and the advice on size.
#include <set>

#include "audited.hpp"
#include "fuzz/image_properties.hpp"
#include "packed.hpp"

namespace archload::test {
namespace {

const std::string kFill = "_Z4fillPf";
const std::string kGemm1 = "_ZN4fast4gemmILi1EEEvv";
const std::string kGemm2 = "_ZN4fast4gemmILi2EEEvv";

class Gate : public testing::Test {
 protected:
  Audited audit(const Arguments& arguments = {}) const { return Audited(root.path(), arguments); }
  std::string text(Arguments arguments = {}) const {
    arguments.insert(arguments.begin(), {"audit", root.path()});
    return run_archload(arguments).out;
  }

  // "NAME missing" or "NAME empty" for each kernel of the first file that a GPU lacks.
  static std::string lacking(const Audited& audited, const std::string& gpu) {
    std::string found;
    for (const auto& kernel : audited.json.at("files").at(0).at("kernels")) {
      for (const char* state : {"missing", "empty", "unknown"}) {
        for (const auto& each : kernel.at(state)) {
          if (each == gpu) found += kernel.value("name", "") + " " + state + ";";
        }
      }
    }
    return found;
  }

  void build(const std::string& containers) const { library_of(root / "libops.so", containers); }

  std::string save_baseline(const Arguments& arguments = {}) const {
    return write_file(elsewhere / "old.json", audit(arguments).json.dump());
  }

  const TempDir root;
  const TempDir elsewhere;
};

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

TEST_F(Gate, TheStartOfWhatNvccWritesNamesItsKernels) {
  if (std::string(ARCHLOAD_TEST_NVCC).empty()) GTEST_SKIP() << "needs nvcc";
  const std::string source = write_file(elsewhere / "k.cu", R"(
    __device__ __noinline__ float helper(float x) { return sinf(x); }
    extern "C" __global__ void one(float* x) { *x = helper(*x); }
    extern "C" __global__ void two(float* x) { *x = cosf(*x); })");
  const Result built =
      run({ARCHLOAD_TEST_NVCC, "-cubin", "-arch=sm_90", source, "-o", elsewhere / "k.cubin"});
  ASSERT_EQ(built.status, 0) << built.all();
  const std::string image = read_file(elsewhere / "k.cubin");
  StingyBytes start(image);
  std::set<std::string> names;
  for (const host::Kernel& kernel :
       host::read_leading_kernels(start).value_or(std::vector<host::Kernel>{})) {
    names.insert(kernel.name);
  }
  EXPECT_EQ(names, (std::set<std::string>{"one", "two"}));
  EXPECT_LT(start.given(), image.size() / 2);
}

TEST_F(Gate, CubsEmptyKernelIsNoReasonToUnpackAnImage) {
  const std::string name = "_ZN3cub17_V_300200_SM_90006detail11EmptyKernelIvEEvv";
  const std::string image = ptxas_cubin({kFill, name + "{}"}, 300'000);
  StingyBytes start(image);
  const auto kernels = host::read_leading_kernels(start).value_or(std::vector<host::Kernel>{});
  ASSERT_EQ(kernels.size(), 2);
  EXPECT_FALSE(kernels[0].empty);
  EXPECT_TRUE(kernels[1].empty);
  EXPECT_LT(start.given(), image.size() / 2);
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

TEST_F(Gate, NvccsCubinsNameThePtxThatTheyWereCompiledFrom) {
  if (std::string(ARCHLOAD_TEST_NVCC).empty()) GTEST_SKIP() << "needs nvcc";
  const std::string source =
      write_file(elsewhere / "k.cu", "__global__ void k(int* x) { *x = 1; }");
  const Result built = run({ARCHLOAD_TEST_NVCC, "-cubin", "-gencode=arch=compute_80,code=sm_90",
                            source, "-o", elsewhere / "k.cubin"});
  ASSERT_EQ(built.status, 0) << built.all();
  const std::string image = read_file(elsewhere / "k.cubin");
  StingyBytes start(image);
  EXPECT_EQ(host::read_source_capability(start), (host::Version{8, 0}));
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

TEST_F(Gate, PartialCoverageIsCountedAndCanBeAccepted) {
  build(container({entry("sass 80", cubin({kFill})), entry("sass 90", cubin({kFill}))}) +
        container({entry("sass 80", cubin({kGemm1, kGemm2}))}));
  const Audited strict = audit({"--require", "sm90"});
  EXPECT_MENTIONS(strict.problem("requirement-not-met"), "1 of 2 translation units",
                  "--allow-partial");
  EXPECT_EQ(strict.json["files"][0]["units_served"]["sm90"], 1);
  EXPECT_MENTIONS(text(), " 1/2 ");
  const Audited lenient = audit({"--require", "sm90", "--allow-partial", "--kernels"});
  EXPECT_EQ(lenient.status, 0);
  EXPECT_MENTIONS(lenient.problem("missing-kernels"), "2 on sm90", "fast::gemm (2)");
  for (const char* unmet : {"sm120", "sm90a"}) {
    EXPECT_EQ(audit({"--require", unmet, "--allow-partial"}).status, 1) << unmet;
  }
}

TEST_F(Gate, TakesListsAsBuildsHaveThem) {
  foreign(root / "ops.so", {"sass 80", "sass 90", "ptx 90"});
  for (const char* list :
       {"8.0;9.0+PTX", "80;90", "8.0 8.6 9.0+ptx", "80-real;90-virtual;", "SM 90"}) {
    EXPECT_EQ(audit({"--require", list, "--gpu", list}).problems(), "[]") << list;
  }
  EXPECT_MENTIONS(audit({"--require", "8.0+PTX"}).problem("requirement-not-met"), "no PTX for 80");
  EXPECT_MENTIONS(audit({"--require", "7.5;9.0"}).problem("requirement-not-met"), "sm75");
}

TEST_F(Gate, ProblemsCanBeIgnoredAndFilesExcluded) {
  foreign(root / "ops.so", {"sass 90"});
  foreign(root / "extra/libold.so", {"sass 70"}, needing(elsewhere, {"libgone.so"}));
  EXPECT_EQ(audit({"--require", "sm90"}).json["problems"].size(), 2);
  for (const char* glob : {"extra", "./extra/", "libold*", "*/libold.so"}) {
    EXPECT_EQ(audit({"--require", "sm90", "--exclude", glob}).problems(), "[]") << glob;
  }
  const Audited ignoring = audit({"--ignore", "Missing_Library"});
  EXPECT_EQ(ignoring.status, 0);
  EXPECT_EQ(ignoring.json["ignored"][0]["code"], "missing-library");
  EXPECT_EQ(audit({"--ignore", "missing-library", "--require", "sm90"}).status, 1);
  EXPECT_MENTIONS(audit({"--ignore", "mising-library"}).error(), "Did you mean missing-library?");
}

TEST_F(Gate, AlternativeBuildsAreOneModule) {
  foreign(root / "libq_cuda118.so", {"sass 70", "sass 90"});
  foreign(root / "libq_cuda130.so", {"sass 90", "sass 120"});
  build_library(root / "libq_cpu.so");
  build_library(root / "libq_rocm72.so",
                section_source(".hip_fatbin", write_file(elsewhere / "hip", "code")),
                needing(elsewhere, {"libhipblas.so.3"}));
  const Audited audited = audit({"--require", "sm70,sm90,sm120"});
  EXPECT_EQ(audited.problems(), "[]");
  EXPECT_EQ(audited.json["selection"].size(), 1);
  EXPECT_EQ(audited.gets("sm70"), "libq_cuda118.so");
  EXPECT_EQ(audited.gets("sm90"), "libq_cuda130.so");
  EXPECT_EQ(audited.gets("cpu"), "libq_cpu.so");
  EXPECT_EQ(audit({"--driver", "12.4"}).gets("sm90"), "libq_cuda118.so");
  EXPECT_EQ(audit({"--exclude", "*cuda130*"}).gets("sm90"), "libq_cuda118.so");
  EXPECT_EQ(audit({"--require", "q_cuda118=sm70"}).status, 0);
  EXPECT_EQ(audit({"--require", "q_cuda118=sm120"}).status, 1);
  EXPECT_MENTIONS(text(), "Libraries for ROCm, not CUDA: libq_rocm72.so");
}

TEST_F(Gate, ExplainJudgesWindowsLibraries) {
  const std::string code = container({entry("sass 80", ""), entry("sass 90", "")});
  const auto explain = [&](Arguments target) {
    target.insert(target.begin(), {"explain", "ops", "--foreign", "--root", root.path()});
    return run_archload(target);
  };
  for (const std::string file : {"ops.dll", "ops.cp312-win_amd64.pyd"}) {
    Dll library{code};
    if (file.ends_with(".pyd")) library.exports = {"PyInit_ops"};
    write_file(root / "sm90/" + file, library.bytes());
    library.imports = {"cudart64_12.dll"};
    write_file(root / "sm100/" + file, library.bytes());
    EXPECT_MENTIONS(explain({"--gpu", "sm90"}).first_line(), "sm90/" + file);
    EXPECT_MENTIONS(explain({"--gpu", "sm86"}).first_line(), "for sm86: " + root / "sm100/" + file);
    EXPECT_EQ(explain({"--gpu", "sm86"}).status, 0);
    EXPECT_MENTIONS(explain({"--gpu", "sm86", "--driver", "11.8"}).out, "driver-too-old");
    EXPECT_MENTIONS(explain({"--gpu", "sm120"}).out, "has no code for sm120");
  }
}

TEST_F(Gate, ABaselineFailsOnlyForALostGpu) {
  foreign(root / "ops.so", {"sass 80", "sass 90"});
  const std::string baseline = save_baseline();
  foreign(root / "ops.so", {"ptx 80"}, needing(elsewhere, {"libgone.so"}));
  const Audited gained = audit({"--baseline", baseline});
  EXPECT_EQ(gained.status, 0);
  EXPECT_MENTIONS(gained.problem("missing-library"), "warning");
  EXPECT_EQ(audit({"--baseline", baseline, "--require", "sm75"}).status, 1);

  build_library(root / "ops.so", device_code_source({{"sass 86", "sass 90"}, {"sass 86"}}));
  EXPECT_EQ(audit({"--baseline", baseline}).problem("lost-gpu"),
            "error: ops has lost sm80 (was sass, is none), sm90 (was sass, is partial).\n");
  EXPECT_EQ(audit({"--baseline", baseline, "--gpu", "sm86"}).status, 0);
  remove_all(root / "ops.so");
  EXPECT_MENTIONS(audit({"--baseline", baseline}).problem("lost-gpu"), "ops is gone");
}

TEST_F(Gate, ABaselineWithKernelsFailsForALostOne) {
  const auto build_with = [&](const Arguments& on_80, const Arguments& on_90) {
    build(container({entry("sass 80", cubin(on_80)), entry("sass 90", cubin(on_90))}));
  };
  const std::string hashed = "_ZN19_GLOBAL__N__0a1b_cu1kEv";
  const std::string rehashed = "_ZN20_GLOBAL__N__ffff9_cu1kEv";
  build_with({kFill, kGemm1, hashed}, {kFill, kGemm1, hashed});
  const std::string baseline = save_baseline({"--kernels"});
  build_with({kFill, kGemm1, rehashed}, {kFill, kGemm1, kGemm2, rehashed});
  EXPECT_EQ(audit({"--baseline", baseline}).problems(), "[]");
  build_with({kGemm1, hashed}, {kGemm1 + "{}", hashed});
  const Audited audited = audit({"--baseline", baseline});
  EXPECT_EQ(audited.status, 1);
  EXPECT_MENTIONS(audited.problem("lost-kernel"), "error: sm90 lost 1 kernel", "fast::gemm");
  EXPECT_MENTIONS(audited.problem("removed-kernel"), "1 kernel", "fill");
}

TEST_F(Gate, ABaselineMayBeAsPowerShellSavesIt) {
  foreign(root / "ops.so", {"sass 80", "sass 90"});
  std::string utf16 = "\xff\xfe";
  for (const char letter : read_file(save_baseline())) utf16 += {letter, '\0'};
  foreign(root / "ops.so", {"sass 90"});
  EXPECT_MENTIONS(audit({"--baseline", write_file(elsewhere / "old.json", utf16)}).problems(),
                  "lost-gpu", "sm80");
}

TEST_F(Gate, ABaselineThatSaysNothingIsRefused) {
  foreign(root / "ops.so", {"sass 90"});
  for (const auto& [content, why] :
       Environment{{"", "is not an audit"},
                   {"{}", "is not an audit"},
                   {R"({"files":[],"selection":[1]})", "is not an audit"},
                   {R"({"error":"x"})", "an audit that failed"},
                   {R"({"audits":[]})", "has no audit of"},
                   {"\xff\xfe{", "is not an audit"},
                   {std::string(9999, '['), "too deeply"}}) {
    const Audited audited = audit({"--baseline", write_file(elsewhere / "bad.json", content)});
    EXPECT_EQ(audited.status, 2);
    EXPECT_MENTIONS(audited.error(), why);
  }
  EXPECT_MENTIONS(audit({"--baseline", save_baseline(), "--kernels"}).error(), "lists no kernels");
}

TEST_F(Gate, AdvisesOnSize) {
  const std::string code = cubin({kFill}, 1 << 20);
  const std::string unit =
      container({entry("sass 80", code), entry("sass 90", code), entry("sass 90a", code)});
  library_of(root / "sm90/libops.so", unit);
  library_of(root / "sm100/libops.so",
             container({entry("sass 80 zstd", code), entry("sass 100 zstd", code)}));
  const auto size = audit().json["size"];
  EXPECT_EQ(size["never_used"], nlohmann::json({{"sm90/libops.so", 2 * code.size()}}));
  EXPECT_EQ(size["uncompressed"], nlohmann::json({{"sm90/libops.so", 3 * code.size()}}));
  const auto dry = nlohmann::json::parse(
      run_archload({"slim", root.path(), "--gpu", "sm100", "--dry-run", "--json"}).out);
  EXPECT_NEAR(size["slim_saves"]["sm100"].get<double>(),
              dry["bytes_before"].get<double>() - dry["bytes_after"].get<double>(), 10'000);
  EXPECT_MENTIONS(text(), "2.1 MB of images reach no GPU", "3.1 MB of images are not compressed",
                  "sm100 4.2 MB");
}

TEST_F(Gate, GroupsRpathsAndShowsJetsonOnlyWhereItMatters) {
  foreign(root / "a.so", {"sass 90"}, {"-Wl,-rpath,/one:/two"});
  foreign(root / "b.so", {"sass 90"}, {"-Wl,-rpath,/three,-z,execstack"});
  const auto problems = audit().json["problems"];
  ASSERT_EQ(problems.size(), 2);
  EXPECT_EQ(problems[0]["code"], "executable-stack");
  EXPECT_MENTIONS(problems[1]["detail"], "a.so, b.so holds /one, /two, /three");
#ifdef __x86_64__
  EXPECT_OMITS(text(), "sm87");
#endif
  EXPECT_MENTIONS(text({"--gpu", "8.7"}), "sm87");
}

}  // namespace
}  // namespace archload::test
