// What gets compiled, with which settings, and what a failure says.
#include <archload/archload.hpp>
#include <csignal>
#include <thread>

#include "jit/api_fixture.hpp"

namespace archload::test {
namespace {

TEST_F(SourceBuild, SaysWhatItBuildsAndIsQuietOnAHit) {
  EXPECT_MENTIONS(load().err, "building demo for cpu with c++, from " + source);
  const Result again = load();
  EXPECT_EQ(again.err, "");
  EXPECT_MENTIONS(again.out, "answer(Tensor! out)");
  EXPECT_EQ(compilations(), 1);
}

TEST_F(SourceBuild, ExplainAndJitOffBuildNothing) {
  EXPECT_MENTIONS(explain().out, "would be built for cpu with c++; precise math");
  environment["ARCHLOAD_JIT"] = "0";
  EXPECT_MENTIONS(load().first_line(), "compiling is switched off");
  EXPECT_EQ(compilations(), 0);
  EXPECT_FALSE(exists(cache));
}

TEST_F(SourceBuild, ExplainKnowsTheOpsOfACachedBuild) {
  load();
  EXPECT_MENTIONS(explain().out, "is built already");
  EXPECT_MENTIONS(explain({"--require-op", "other"}).out, "missing-op");
}

TEST_F(SourceBuild, ExportsOnlyTheEntry) {
  write_file(source,
             plugin_source("\"1\"", "__attribute__((visibility(\"default\"))) int shared;"));
  load();
  const Result symbols = run({"nm", "-D", "--defined-only", cached(".so").at(0)});
  EXPECT_TRUE(symbols.out.ends_with(" T archload_plugin_entry\n")) << symbols.all();
  EXPECT_EQ(std::count(symbols.out.begin(), symbols.out.end(), '\n'), 1) << symbols.out;
}

TEST_F(SourceBuild, AnErrorLeadsWithTheCompilersWordsAndTheAuthorsPath) {
  write_file(source, "int a = 1;\nint b = undeclared_name;\n");
  const Result result = load();
  EXPECT_EQ(result.status, 1);
  EXPECT_MENTIONS(result.first_line(), "does not compile", source + ":2", "undeclared_name");
  EXPECT_MENTIONS(result.out, "build-failed", "int b = undeclared_name;");
  EXPECT_OMITS(result.out, cache);
  EXPECT_EQ(cached(), Arguments{});
  write_file(source, "__device__ int helper() { return 1; }");
  EXPECT_MENTIONS(load().first_line(), "__device__", "#ifdef ARCHLOAD_WITH_CUDA");
  std::string as_utf16 = "\xff\xfe";
  for (const char letter : std::string("int a;")) as_utf16 += {letter, '\0'};
  write_file(source, as_utf16);
  EXPECT_MENTIONS(load().first_line(), source, "Save it as UTF-8");
}

TEST_F(SourceBuild, AMissingCompilerOrLibraryIsNamed) {
  write_file(root + "/demo.build.json", R"({"libraries": ["no_such_library"]})");
  EXPECT_MENTIONS(load().first_line(), "does not link", "no_such_library");
  environment["CXX"] = "/no/such/c++";
  EXPECT_MENTIONS(explain().first_line(), "CXX names '/no/such/c++'");
  environment["CXX"] = "";
  environment["PATH"] = dir / "empty";
  EXPECT_MENTIONS(load().first_line(), "needs a C++ compiler", "CXX");
}

TEST_F(SourceBuild, DebugLogShowsTheCommandAndWarnings) {
  write_file(source, plugin_source("\"1\"", "#warning mind the gap"));
  environment["ARCHLOAD_LOG"] = "debug";
  EXPECT_MENTIONS(load().err, "ran " + environment["CXX"], "-fPIC", "mind the gap");
}

TEST_F(SourceBuild, AFolderGivesAllItsFilesExceptBareKernelsAndBuildTrees) {
  remove_all(source);
  write_file(root + "/demo/main.cpp",
             plugin_source("VERSION", "#include \"version.h\"\nint part();\nint used = part();"));
  write_file(root + "/demo/deep/part.cpp", "#include \"version.h\"\nint part() { return 1; }");
  write_file(root + "/demo/version.h", "#define VERSION \"folder\"");
  write_file(root + "/demo/kernels.cu", "__global__ void kernel() {}");
  write_file(root + "/demo/build/CMakeCache.txt", "");
  write_file(root + "/demo/build/probe.cpp", "#error a build tree");
  EXPECT_EQ(loaded_version(), "folder");
  EXPECT_EQ(compilations(), 2);
  write_file(root + "/demo/twice.cpp", "int part() { return 2; }");
  EXPECT_MENTIONS(load().first_line(), "does not link", "multiple definition",
                  "/demo/deep/part.cpp");
}

TEST_F(SourceBuild, SourceWithNoCodeForTheTargetIsNoImage) {
  write_file(source, "__global__ void kernel() {}");
  EXPECT_MENTIONS(load().out, "no-image", "#ifdef ARCHLOAD_WITH_CUDA");
  remove_all(source);
  write_file(root + "/demo.cpp", plugin_source("\"1\""));
  EXPECT_MENTIONS(load({"--gpu", "sm90"}).out, "no-image", "has no .cu file");
  EXPECT_EQ(compilations(), 0);
}

TEST_F(SourceBuild, TheBuildFileAddsFoldersFlagsAndLibraries) {
  const std::string helper = write_file(dir / "helper.c", "int helper(void) { return 1; }");
  ASSERT_EQ(run({ARCHLOAD_TEST_C_COMPILER, "-shared", "-fPIC", helper, "-o",
                 make_folder(root + "/lib, $x") + "/libhelper.so"})
                .status,
            0);
  write_file(root + "/headers/first.h", "#define FIRST \"a\"");
  write_file(source, plugin_source("FIRST SECOND", R"(#include <first.h>
    static_assert(__cplusplus > 201703L);
    extern "C" int helper();
    int used = helper();)"));
  // The C++ compiler gets neither nvcc's options nor CUDA's libraries.
  write_file(root + "/demo.build.json", R"({"include_dirs": ["headers"],
    "flags": ["-DSECOND=\"b, $c\"", "-std=c++20", "--use_fast_math", "-Xptxas", "-v", "-lineinfo",
              "-Llib, $x"],
    "cuda_flags": ["-odd-option"], "libraries": ["helper", "cublas"]})");
  EXPECT_EQ(loaded_version(), "ab, $c");
}

TEST_F(SourceBuild, ABadBuildFileIsNamed) {
  const std::pair<std::string, std::string> cases[] = {
      {"{", "is not JSON"},
      {"[]", "is not an object"},
      {R"({"includes": []})", "unknown key 'includes'"},
      {R"({"flags": "-O2"})", "no list under 'flags'"},
      {R"({"flags": [2]})", "not text under 'flags'"}};
  for (const auto& [content, complaint] : cases) {
    write_file(root + "/demo.build.json", content);
    EXPECT_MENTIONS(load().first_line(), "demo.build.json", complaint);
  }
  write_file(root + "/demo.build.json", R"({"include_dirs": ["absent"]})");
  EXPECT_MENTIONS(load().first_line(), "include folder " + root + "/absent");
}

TEST_F(SourceApi, BuildsOnFirstUseOnly) {
  const Plugin plugin = open("demo", options);
  EXPECT_TRUE(plugin.available(cpu()));
  EXPECT_FALSE(exists(cache));
  EXPECT_EQ(call_answer(plugin), 42);
  EXPECT_EQ(call_answer(open("demo", options)), 42);
  EXPECT_EQ(compilations(), 1);
}

TEST_F(SourceApi, TakesAListOfSources) {
  write_file(dir / "headers/value.h", "constexpr int kValue = VALUE;");
  options.roots = {};
  options.sources = {{source, write_file(dir / "elsewhere/more.cpp",
                                         "#include <value.h>\nstatic_assert(kValue == 7);")},
                     {dir / "headers"},
                     {"-DVALUE=7"},
                     {"m"}};
  EXPECT_EQ(call_answer(open("demo", options)), 42);
  EXPECT_EQ(compilations(), 2);
  options.sources.files.push_back(dir / "absent.cpp");
  EXPECT_MENTIONS(open("demo", options).report(cpu()).text(), "absent.cpp, which does not exist");
}

TEST_F(SourceApi, RemembersAFailureUntilTheSourceChanges) {
  write_file(source, "#error not yet");
  for (int attempt = 0; attempt < 3; ++attempt) {
    const Plugin plugin = open("demo", options);
    EXPECT_EQ(plugin.try_load(cpu()), ARCHLOAD_UNUSABLE);
    EXPECT_MENTIONS(plugin.report(cpu()).text(), "#error not yet");
  }
  EXPECT_FALSE(open("demo", options).available(cpu()));
  EXPECT_EQ(compilations(), 1);
  write_file(source, plugin_source("\"1\""));
  EXPECT_EQ(call_answer(open("demo", options)), 42);
}

TEST_F(SourceApi, AFailureIsForgottenWhenItsCauseIsMended) {
  const auto error = [&] {
    const Plugin plugin = open("demo", options);
    return plugin.try_load(cpu()) == ARCHLOAD_OK ? "loaded" : plugin.report(cpu()).text();
  };
  write_file(source, small_plugin("\"1\"", "#include \"part.h\""));
  write_file(root + "/demo.build.json", R"({"flags": ["-L."], "libraries": ["late"]})");
  EXPECT_MENTIONS(error(), "part.h: No such file");
  write_file(root + "/part.h", "#error broken header");
  EXPECT_MENTIONS(error(), root + "/part.h", "broken header");

  // The same files, in another project.
  std::filesystem::copy(root, dir / "other");
  options.roots = {dir / "other"};
  EXPECT_MENTIONS(error(), dir / "other/part.h");
  write_file(dir / "other/part.h", "");
  EXPECT_MENTIONS(error(), "does not link", "-llate");
  write_file(dir / "other/liblate.a", "!<arch>\n");
  EXPECT_EQ(error(), "loaded");
}

TEST_F(SourceApi, FastMathIsDeclaredAndStaysInsideThePlugin) {
  write_file(root + "/demo.build.json", R"({"flags": ["-ffast-math"]})");
  const Plugin plugin = open("demo", options);
  EXPECT_MENTIONS(plugin.report(cpu()).text(), "would be built", "fast math");
  EXPECT_EQ(call_answer(plugin), 42);
  EXPECT_MENTIONS(plugin.report(cpu()).text(), "has CPU code; fast math");
  const volatile float tiny = 1e-38f;
  EXPECT_NE(tiny / 4, 0.0f);
}

TEST_F(SourceApi, BuildsInAnApplicationThatIgnoresSigchld) {
  const auto previous = std::signal(SIGCHLD, SIG_IGN);
  const archload_status status = open("demo", options).try_load(cpu());
  write_file(source, "#error broken");
  const Plugin broken = open("demo", options);
  EXPECT_EQ(broken.try_load(cpu()), ARCHLOAD_UNUSABLE);
  std::signal(SIGCHLD, previous);
  EXPECT_EQ(status, ARCHLOAD_OK);
  EXPECT_MENTIONS(broken.report(cpu()).text(), "#error broken");
}

TEST_F(SourceApi, ThreadsWithTheirOwnHandlesCompileOnce) {
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread([&] { EXPECT_EQ(open("demo", options).try_load(cpu()), ARCHLOAD_OK); });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(compilations(), 1);
}

}  // namespace
}  // namespace archload::test
