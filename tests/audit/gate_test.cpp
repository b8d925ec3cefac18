// The options of the release gate, and the advice on size.
#include "gate.hpp"

namespace archload::test {
namespace {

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
  EXPECT_MENTIONS(audit({"--exclude", "*.so"}).problem("no-libraries"), "--exclude");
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
  foreign(root / "ops.so", {"sass 80", "sass 90", "ptx 80"}, needing(elsewhere, {"libgone.so"}));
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

TEST_F(Gate, ABaselineMindsOnlyKernelsThatHadABody) {
  const auto build_with = [&](const Arguments& kernels) {
    build(container({entry("sass 90", cubin(kernels))}));
  };
  build_with({kFill, kGemm1 + "{}", kGemm2 + "{}"});
  const std::string baseline = save_baseline({"--kernels"});
  build_with({kFill, kGemm1 + "{}"});
  EXPECT_EQ(audit({"--baseline", baseline}).problems(), "[]");
  build_with({kFill + "{}", kGemm1 + "{}"});
  EXPECT_MENTIONS(audit({"--baseline", baseline}).problem("lost-kernel"),
                  "error: sm90 lost 1 kernel", "fill");
}

TEST_F(Gate, ABaselineThatDoesNotTellOfBodiesRaisesNoFalseAlarm) {
  build(container({entry("sass 90", cubin({kFill + "{}"}))}));
  nlohmann::json old = audit({"--kernels"}).json;
  ASSERT_EQ(old["files"][0]["kernels"][0].erase("has_body"), 1);
  EXPECT_EQ(audit({"--baseline", write_file(elsewhere / "old.json", old.dump())}).problems(), "[]");
}

TEST_F(Gate, ABaselineIsUtf8WithOrWithoutAMark) {
  foreign(root / "ops.so", {"sass 80", "sass 90"});
  const std::string json = read_file(save_baseline());
  std::string utf16;
  for (const char letter : json) utf16 += {letter, '\0'};
  foreign(root / "ops.so", {"sass 90"});
  const auto against = [&](const std::string& content) {
    return audit({"--baseline", write_file(elsewhere / "old.json", content)});
  };
  EXPECT_MENTIONS(against("\xef\xbb\xbf" + json).problems(), "lost-gpu", "sm80");
  for (const std::string& other : {"\xff\xfe" + utf16, utf16, "{\"\xe9\":1," + json.substr(1)}) {
    EXPECT_MENTIONS(against(other).error(), "is not UTF-8", "-Encoding utf8");
  }
}

TEST_F(Gate, ABaselineThatSaysNothingIsRefused) {
  foreign(root / "ops.so", {"sass 90"});
  for (const auto& [content, why] :
       Environment{{"", "is not an audit"},
                   {"{}", "is not an audit"},
                   {R"({"files":[],"selection":[1]})", "is not an audit"},
                   {R"({"error":"x"})", "an audit that failed"},
                   {R"({"audits":[]})", "has no audit of"},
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
