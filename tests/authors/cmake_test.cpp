// The options of archload_add_plugin and archload_add_variant.
#include "authors/fixture.hpp"

namespace archload::test {
namespace {

class CMake : public Author {
 protected:
  std::string project(const std::string& calls) const {
    write_file(dir / "my project/CMakeLists.txt",
               "cmake_minimum_required(VERSION 3.25)\nproject(demo CXX)\n"
               "find_package(archload REQUIRED)\n" +
                   calls);
    write_file(dir / "my project/demo.cu", R"(
      #include <archload/plugin.hpp>
      #include <everywhere.h>
      #if defined(__CUDACC__) && !defined(CUDA_OPTION)
      #error no CUDA_OPTIONS
      #endif
      int helper();
      int used = helper();
      ARCHLOAD_PLUGIN(demo, OVERALL VARIANT))");
    return dir / "my project";
  }

  // As "sass 90a".
  Files images(const std::string& file) const {
    const std::string json = inspect(root + "/" + file);
    const auto value_after = [&](const std::string& key, size_t from) {
      const size_t start = json.find('"', json.find(key, from) + key.size()) + 1;
      return json.substr(start, json.find('"', start) - start);
    };
    Files found;
    for (size_t at = 0; (at = json.find("\"kind\":", at + 1)) != std::string::npos;) {
      found.insert(value_after("\"kind\":", at) + " " + value_after("\"arch\":", at));
    }
    return found;
  }

  std::string complaint(const std::string& calls, bool with_nvcc = false) const {
    const Result result = configure(project(calls), with_nvcc);
    EXPECT_NE(result.status, 0) << calls;
    // CMake wraps its messages.
    std::string words = result.err;
    for (size_t at = 0; (at = words.find("\n  ")) != std::string::npos;) words.replace(at, 3, " ");
    return words;
  }
};

TEST_F(CMake, CustomVariantsTakeEveryOption) {
  if (!kHasNvcc || !mentions(run({ARCHLOAD_TEST_NVCC, "--help"}).out, {"sm_100f"})) {
    GTEST_SKIP() << "needs nvcc 12.9 or later";
  }
  const std::string source = project(R"(
    add_library(helper STATIC helper.cpp)
    set_target_properties(helper PROPERTIES POSITION_INDEPENDENT_CODE ON)
    archload_add_plugin(demo SOURCES demo.cu CUDA_SOURCES kernel.cu EXCLUDE sm100 MIN_ARCH 100
      INCLUDE_DIRECTORIES include DEFINITIONS OVERALL="all," LIBRARIES helper INSTALL_ROOT plugins
      CUDA_OPTIONS -DCUDA_OPTION -Xptxas -O2 -Xptxas -w)
    target_compile_definitions(demo_generic PRIVATE VARIANT="generic")
    archload_add_variant(demo sm100f ARCHITECTURES 100f 90a 80 75-ptx MATH fast CPU ON TAG cu13
      SOURCES extra.cpp INCLUDE_DIRECTORIES own DEFINITIONS VARIANT="custom" CUDA_RUNTIME shared)
    get_target_property(variants demo ARCHLOAD_VARIANTS)
    file(WRITE "${PROJECT_BINARY_DIR}/variants" "${variants}"))");
  write_file(source + "/include/everywhere.h", "");
  write_file(source + "/helper.cpp", "int helper() { return 1; }");
  write_file(source + "/kernel.cu", "__global__ void kernel() {}");
  write_file(source + "/own/own.h", "#include <archload/plugin.hpp>");
  write_file(source + "/extra.cpp",
             "#include <own.h>\nvoid extra(const archload::Context&) {}\nARCHLOAD_OP(extra, \"\")");
  ASSERT_TRUE(builds(source, true));
  EXPECT_EQ(read_file(build + "/variants"), "demo_generic;demo_sm100f_cu13");

  const std::string custom = facts("sm100f/demo.cu13.so");
  EXPECT_MENTIONS(custom, "all,custom", "fast", "libcudart.so", "extra()");
  EXPECT_EQ(images("sm100f/demo.cu13.so"), (Files{"sass 100f", "sass 90a", "sass 80", "ptx 75"}));
  EXPECT_MENTIONS(facts("generic/demo.so"), "all,generic", "precise");
  EXPECT_EQ(images("generic/demo.so"), Files{"ptx 100"});
  EXPECT_MENTIONS(archload({"load", "demo", "--root", root, "--gpu", "sm103"}).out,
                  "demo.cu13.so\nTarget", "Ops:");

  run({ARCHLOAD_TEST_CMAKE, "--install", build, "--prefix", dir / "part", "--component", "sm100f"});
  EXPECT_EQ(files_under(dir / "part"), Files{"plugins/sm100f/demo.cu13.so"});

  const std::string plugin = "archload_add_plugin(demo SOURCES demo.cu)\n";
  EXPECT_MENTIONS(complaint(plugin + "archload_add_variant(demo sm80 ARCHITECTURES ampere)", true),
                  "'ampere' is not an architecture");
  EXPECT_MENTIONS(complaint(plugin + "archload_add_variant(demo sm80 ARCHITECTURES 81)", true),
                  "cannot build for 81");
}

TEST_F(CMake, MistakesAreNamed) {
  const std::string plugin = "archload_add_plugin(demo SOURCES demo.cu)\n";
  const std::pair<std::string, std::string> mistakes[] = {
      {"archload_add_plugin(demo demo.cu)", "unknown arguments: demo.cu"},
      {"archload_add_plugin(demo)", "has no SOURCES"},
      {"archload_add_plugin(a/b SOURCES demo.cu)", "'a/b' must be letters"},
      {"archload_add_plugin(demo SOURCES demo.cu EXCLUDE sm80)", "cannot EXCLUDE 'sm80'"},
      {"archload_add_plugin(demo SOURCES demo.cu MIN_ARCH 8.0)", "a number such as 80"},
      {"archload_add_variant(demo sm80)", "call archload_add_plugin(demo) first"},
      {plugin + "archload_add_variant(demo hopper)", "never looks in 'hopper'"},
      {plugin + "archload_add_variant(demo generic)", "demo_generic exists already"},
      {plugin + "archload_add_variant(demo sm80 MATH quick)", "fast or precise"},
      {plugin + "archload_add_variant(demo sm80 MATH precise CUDA_OPTIONS --use_fast_math)",
       "MATH precise, and --use_fast_math"}};
  for (const auto& [calls, words] : mistakes) EXPECT_MENTIONS(complaint(calls), words);
}

TEST_F(CMake, AVariantNeedsNoCuFileAndAnOptimisedOneHasNoAsserts) {
  const std::string folder = project(R"(
    archload_add_plugin(demo SOURCES launcher.cpp GPU_ONLY)
    set(ARCHLOAD_CUDA AUTO)  # only now, which spares the search for nvcc
    archload_add_variant(demo sm90a))");
  write_file(folder + "/launcher.cpp", R"(
    #include <archload/plugin.hpp>
    #ifndef NDEBUG
    #error asserts are on
    #endif
    ARCHLOAD_PLUGIN(demo, "1"))");
  ASSERT_TRUE(builds(folder, false));
  EXPECT_EQ(files_under(root), Files{"sm90a/demo.so"});
  EXPECT_EQ(archload({"load", "demo", "--root", root, "--gpu", "sm90"}).status, 0);
}

}  // namespace
}  // namespace archload::test
