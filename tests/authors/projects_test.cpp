// The project of `archload new`, and the examples that the authors' guide shows.
#include "authors/fixture.hpp"

namespace archload::test {
namespace {

constexpr const char* kExamples = ARCHLOAD_TEST_SOURCE_DIR "/examples";

Result run_ctest(const std::string& build) {
  return run({ARCHLOAD_TEST_CMAKE, "--build", build, "--target", "test"});
}

TEST_F(Author, NewWritesAProjectThatIsARootAndWorksUnderOne) {
  ASSERT_EQ(archload({"new", "fresh"}).status, 0);
  for (const std::string& file : files_under(dir / "fresh")) {
    EXPECT_OMITS(file + read_file(dir / ("fresh/" + file)), "my_plugin");
  }
  EXPECT_MENTIONS(archload({"load", "fresh", "--root", "fresh"}).out, "fresh/fresh.cu", "swish(");
  const Result verified = archload({"verify", "fresh", "--root", "."});
  EXPECT_EQ(verified.status, 0) << verified.all();
  EXPECT_MENTIONS(verified.out, "swish(input=", "source");
}

TEST_F(Author, NewRefusesBadNamesAndOverwritesNothing) {
  for (const char* name : {"a/b", "../up", "a b", "a-b", "1st", "", "a.cu"}) {
    EXPECT_EQ(archload({"new", name}).status, 2) << name;
  }
  const std::string mine = write_file(dir / "taken/taken.cu", "mine");
  const Result result = archload({"new", "taken"});
  EXPECT_EQ(result.status, 1);
  EXPECT_MENTIONS(result.err, "exists already");
  EXPECT_EQ(read_file(mine), "mine");
  EXPECT_EQ(files_under(dir.path()), Files{"taken/taken.cu"});
}

TEST_F(Author, TheNewProjectBuildsTheDefaultVariants) {
  if (!kHasNvcc) GTEST_SKIP() << "needs nvcc";
  archload({"new", "fresh"});
  ASSERT_TRUE(builds(dir / "fresh", true));
  run({ARCHLOAD_TEST_CMAKE, "--install", build, "--prefix", dir / "prefix"});
  EXPECT_EQ(files_under(dir / "prefix/lib/archload"),
            (Files{"generic/fresh.so", "sm100/fresh.so", "sm90/fresh.so"}));
  const auto explained = [&](const char* gpu) {
    return archload({"explain", "fresh", "--root", "prefix/lib/archload", "--gpu", gpu}).out;
  };
  EXPECT_MENTIONS(explained("sm90"), "sm90/fresh.so\nTarget", "SASS for sm90; fast math");
  EXPECT_MENTIONS(explained("sm86"), "sm100/fresh.so\nTarget", "SASS for sm86; precise math");
  EXPECT_MENTIONS(explained("sm130"), "generic/fresh.so\nTarget", "PTX");
  EXPECT_MENTIONS(run_ctest(build).all(), "100% tests passed");
  EXPECT_MENTIONS(archload({"verify", "fresh", "--root", root}).out, "Passed: 2 examples");
}

// CMake keeps this name for a target of its own.
TEST_F(Author, TheNewProjectBuildsWithoutNvccAndItsTestCanFail) {
  archload({"new", "test"});
  ASSERT_TRUE(builds(dir / "test", false));
  EXPECT_EQ(files_under(root), Files{"generic/test.so"});
  EXPECT_MENTIONS(run_ctest(build).all(), "100% tests passed");

  std::string code = read_file(dir / "test/test.cu");
  write_file(dir / "test/test.cu", code.replace(code.find("1.0 + exp("), 3, "2.0"));
  ASSERT_TRUE(builds(dir / "test", false));
  EXPECT_MENTIONS(run_ctest(build).all(), "cpu_is_right (Failed)");
}

TEST_F(Author, TheGuidesPluginLinksCublas) {
  if (!kHasNvcc) GTEST_SKIP() << "needs nvcc";
  ASSERT_TRUE(builds(kExamples + std::string("/linalg"), true));
  EXPECT_EQ(files_under(root), (Files{"generic/linalg.so", "sm80/linalg.so", "sm90/linalg.so"}));
  EXPECT_MENTIONS(facts("sm80/linalg.so"), "libcublas.so");
  const Result verified = archload({"verify", "linalg", "--root", root});
  EXPECT_EQ(verified.status, 0) << verified.all();
  EXPECT_MENTIONS(archload({"load", "linalg", "--root", kExamples, "--gpu", "sm90"}).all(),
                  "building linalg for sm90", "Ops:", "matmul(");
}

TEST_F(Author, TheGuidesPluginIsRightOnTheCpu) {
  ASSERT_TRUE(builds(kExamples + std::string("/linalg"), false));
  EXPECT_OMITS(facts("generic/linalg.so"), "cublas");
  Options options;
  options.roots = {root};
  const Plugin linalg = open("linalg", options);
  const std::vector<float> values{1, 2, 3, 4};
  std::vector<float> out(4);
  const TensorView input(values.data(), cpu(), {2, 2});
  const TensorView output(out.data(), cpu(), {2, 2});
  linalg.op("matmul")(output, input, input);
  EXPECT_EQ(out, (std::vector<float>{7, 10, 15, 22}));
  linalg.op("normalize")(output, input, 5.0);
  EXPECT_EQ(out, (std::vector<float>{0.5, 1, 1.5, 2}));
}

TEST_F(Author, ThePluginInCNeedsNoCxx) {
  ASSERT_TRUE(builds(kExamples + std::string("/c_plugin"), false));
  EXPECT_OMITS(facts("generic/c_plugin.so"), "libstdc++");
  Options options;
  options.roots = {root};
  const Op axpy = open("c_plugin", options).op("axpy");
  std::vector<float> y{1, 2};
  const float x[] = {10, 0, 20};
  axpy(TensorView(y.data(), cpu(), {2}), TensorView(x, cpu(), {2}, {2}), 0.5);
  EXPECT_EQ(y, (std::vector<float>{6, 12}));
  EXPECT_EQ(axpy.try_call(TensorView(y.data(), cpu(), {2}), TensorView(x, cpu(), {3})),
            ARCHLOAD_INVALID_ARGUMENT);
  EXPECT_MENTIONS(archload({"verify", "c_plugin", "--root", root}).out, "axpy(y=f32[1000]");
}

TEST_F(Author, APluginIsCrossBuiltAndExplainedForArm) {
  const std::string compiler = "/usr/bin/aarch64-linux-gnu-gcc";
  if (!exists(compiler)) GTEST_SKIP() << "needs " << compiler;
  environment["CMAKE_TOOLCHAIN_FILE"] =
      write_file(dir / "arm.cmake",
                 "set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_SYSTEM_PROCESSOR aarch64)\n"
                 "set(CMAKE_C_COMPILER " +
                     compiler + ")\n");
  ASSERT_TRUE(builds(kExamples + std::string("/c_plugin"), false));
  for (const std::string kind : {"--precise", "--foreign"}) {
    const auto explain = [&](const std::string& processor) {
      return archload(
          {"explain", "c_plugin", kind, "--root", root, "--gpu", "cpu", "--processor", processor});
    };
    const Result arm = explain("ARM64");
    EXPECT_EQ(arm.status, 0) << arm.all();
    const Result x86 = explain("x86_64");
    EXPECT_EQ(x86.status, 1);
    EXPECT_MENTIONS(x86.out, "is built for aarch64, and the machine is x86-64");
    EXPECT_MENTIONS(arm.out + x86.out, "Judged for");
  }
}

TEST(Guide, ShowsOnlyCodeThatTheseTestsBuild) {
  std::string built;
  for (const std::string folder : {"/examples/linalg/", "/examples/c_plugin/",
                                   "/examples/neighbors/", "/examples/causal_conv/"}) {
    for (const std::string& file : files_under(ARCHLOAD_TEST_SOURCE_DIR + folder)) {
      built += read_file(ARCHLOAD_TEST_SOURCE_DIR + folder + file);
    }
  }
  const std::string guide = read_file(ARCHLOAD_TEST_SOURCE_DIR "/docs/authors/writing-ops.md");
  for (const std::string fence : {"```cpp\n", "```c\n", "```cmake\n"}) {
    EXPECT_MENTIONS(guide, fence);
    for (size_t at = guide.find(fence); at != std::string::npos; at = guide.find(fence, at + 1)) {
      const size_t start = at + fence.size();
      const std::string code = guide.substr(start, guide.find("```", start) - start);
      EXPECT_NE(built.find(code), std::string::npos) << code;
    }
  }
}

}  // namespace
}  // namespace archload::test
