// Where a plugin's DLLs come from, and the causes that Windows leaves out.
#include <windows.h>

#include <boost/nowide/convert.hpp>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

class WindowsDependencies : public testing::Test {
 protected:
  static std::string numbered(const std::string& path, int number, const Arguments& flags = {}) {
    return build_library(path, "int number(void) { return " + std::to_string(number) + "; }",
                         flags);
  }

  void build_plugin_needing(const std::string& name) const {
    FakePlugin{.id = "number()",
               .extra_source = "int number(void);",
               .flags = {numbered(dir / "link/" + name, 0)}}
        .build(plugin);
  }

  int32_t number_seen(const Options& options = {}) const {
    return call_for_int(open("demo", rooted(dir / "root", options)), cpu());
  }

  // `explain` must foresee what `load` finds.
  std::string refusal(const std::string& verdict, const RunOptions& options = {}) const {
    Arguments command{"load", "demo", "--gpu", "cpu", "--root", dir / "root"};
    const Result loaded = run_archload(command, options);
    EXPECT_EQ(loaded.status, 1);
    EXPECT_MENTIONS(loaded.out, "generic  " + verdict + " ");
    command[0] = "explain";
    EXPECT_EQ(run_archload(command, options).out, loaded.out);
    return loaded.first_line();
  }

  TempDir dir;
  std::string plugin = dir / "root/demo.dll";
};

TEST_F(WindowsDependencies, AMissingOneIsNamedWithWhoNeedsIt) {
  build_plugin_needing("outer.dll");
  EXPECT_MENTIONS(refusal("missing-library"), plugin + " needs outer.dll, which was not found",
                  "to PATH");
  const std::string inner = build_library(dir / "link/inner.dll", "int inner(void) { return 7; }");
  build_library(dir / "root/outer.dll", "int inner(void); int number(void) { return inner(); }",
                {inner});
  EXPECT_MENTIONS(refusal("missing-library"),
                  "needs " + dir / "root/outer.dll, which needs inner.dll, which was not");
  copy_file(inner, dir / "root/INNER.DLL");
  EXPECT_EQ(number_seen(), 7);
}

TEST_F(WindowsDependencies, KnownRuntimesHaveTheirOwnRemedies) {
  const std::pair<const char*, const char*> cases[] = {
      {"MSVCP999.dll", "Redistributable"},
      {"VCRUNTIME140D.dll", "debug build"},
      {"libstdc++-6.dll", "-static"},
      {"python399.dll", "from Python"},
      {"torch_cpu.dll", "Import torch first"},
      {"cublas64_12.dll", "pip install nvidia-cublas-cu12"}};
  for (const auto& [name, remedy] : cases) {
    build_plugin_needing(name);
    EXPECT_MENTIONS(refusal("missing-library"), name, remedy);
  }
}

TEST_F(WindowsDependencies, OneThatIsDamagedOrOldIsNamed) {
  build_plugin_needing("helper.dll");
  const std::string helper = build_library(dir / "root/helper.dll", "void other(void) {}");
  EXPECT_MENTIONS(refusal("load-failed"), "needs number from " + helper + ", which lacks it");
  std::string content = read_file(dir / "link/helper.dll");
  write_file(helper, content.substr(0, content.size() / 2));
  EXPECT_MENTIONS(refusal("truncated"), "needs " + helper + ", which is truncated");
  write_file(helper, "<html>");
  EXPECT_MENTIONS(refusal("load-failed"), "needs " + helper + ", which is text");
  write_file(helper, content.replace(content.find(std::string("PE\0\0", 4)) + 4, 2, "\x64\xaa"));
  EXPECT_MENTIONS(refusal("missing-library"), helper + " is built for aarch64");
}

TEST_F(WindowsDependencies, AFailedStartIsNamed) {
  FakePlugin{.extra_source = "int DllMain(void* module, int reason, void* unused) { return 0; }"}
      .build(plugin);
  EXPECT_MENTIONS(error_of([&] { number_seen(); }).what(), "load-failed",
                  "failed as it started (error 1114)");

  build_plugin_needing("failing.dll");
  const std::string failing = build_library(
      dir / "path/failing.dll",
      "int DllMain(void* module, int reason, void* unused) { return 0; } void number(void) {}");
  const ScopedVariable path("PATH", dir / "path");
  EXPECT_MENTIONS(error_of([&] { number_seen(); }).what(),
                  "needs " + failing + ", which was refused", "error 1114");
}

TEST_F(WindowsDependencies, TheWorkingDirectoryIsNeverSearched) {
  build_plugin_needing("helper.dll");
  build_library(dir / "cwd/helper.dll", mark_on_load(dir / "ran") + "void number(void) {}");
  const std::string rooted_entry = (dir / "cwd").substr(2);
  EXPECT_MENTIONS(
      refusal("missing-library", {{{"PATH", ";.;..\\cwd;C:;" + rooted_entry}}, dir / "cwd"}),
      "helper.dll");
  EXPECT_FALSE(exists(dir / "ran"));
}

TEST_F(WindowsDependencies, PathServesLastAndIsLeftAsItIs) {
  build_plugin_needing("helper.dll");
  numbered(dir / "on path/helper.dll", 3);
  const std::string value = "C:\\absent;\"" + dir / "on path" + "\"";
  const ScopedVariable path("PATH", value);
  EXPECT_EQ(number_seen(), 3);
  EXPECT_EQ(get_variable("PATH"), value);
}

TEST_F(WindowsDependencies, AFolderThatTheProgramAddedComesBeforePath) {
  build_plugin_needing("added.dll");
  numbered(dir / "added/added.dll", 4);
  AddDllDirectory(boost::nowide::widen(dir / "added").c_str());
  EXPECT_TRUE(open("demo", rooted(dir / "root")).explain("cpu").chosen());
  numbered(dir / "path/added.dll", 5);
  const ScopedVariable path("PATH", dir / "path");
  EXPECT_EQ(number_seen(), 4);
}

TEST_F(WindowsDependencies, CudasComeFromPipBeforePath) {
  build_plugin_needing("cudart64_88.dll");
  numbered(dir / "site/nvidia/cuda_runtime/bin/cudart64_88.dll", 1);
  numbered(dir / "path/cudart64_88.dll", 2);
  const ScopedVariable path("PATH", dir / "path");
  EXPECT_EQ(number_seen({.site_packages = {dir / "site"}}), 1);
  EXPECT_EQ(find_cuda_library("cudart").value().found_via, "already-loaded");
}

TEST_F(WindowsDependencies, EachLayoutOfCudaInOrder) {
  const std::pair<const char*, const char*> places[] = {
      {"named/nvidia/cu13/bin/x86_64", "pip"},
      {"venv/Lib/site-packages/nvidia/cuda_runtime/bin", "pip"},
      {"conda/Library/bin/x64", "conda"},
      {"conda/Library/bin", "conda"},
      {"path", "PATH"},
      {"kit/bin/x64", "CUDA_PATH"},
      {"kit/bin", "CUDA_PATH"},
      {"kit/nvvm/bin/x64", "CUDA_PATH"},
      {"elsewhere/v12.10/bin", "toolkit"},
      {"elsewhere/v12.9/bin", "toolkit"}};
  const std::string built = build_library(dir / "built.dll");
  for (const auto& [folder, via] : places) copy_file(built, dir / folder + "/cudart64_88.dll");
  const RunOptions options{{{"VIRTUAL_ENV", dir / "venv"},
                            {"CONDA_PREFIX", dir / "conda"},
                            {"PATH", dir / "path"},
                            {"CUDA_PATH", dir / "kit"},
                            {"CUDA_PATH_V12_10", dir / "elsewhere/v12.10"},
                            {"CUDA_PATH_V12_9", dir / "elsewhere/v12.9"}}};
  const Arguments command{"find", "cudart", "--cuda", "88", "--site-packages", dir / "named"};
  for (const auto& [folder, via] : places) {
    const std::string path = dir / folder + "\\cudart64_88.dll";
    EXPECT_EQ(run_archload(command, options).first_line(), path + " (found via " + via + ")");
    remove_all(path);
  }
  EXPECT_MENTIONS(run_archload(command, options).out, "cudart was not found for CUDA 88",
                  "CUDA_PATH");

  // Windows sets this one anew for each process.
  const ScopedVariable programs("ProgramFiles", dir.path());
  const std::string usual =
      copy_file(built, dir / "NVIDIA GPU Computing Toolkit/CUDA/v13.0/bin/x64/nvfatbin_130_0.dll");
  EXPECT_EQ(find_cuda_library("nvfatbin").value().path, usual);
}

TEST_F(WindowsDependencies, AThinPluginIsJudgedByTheDllBesideIt) {
  const std::string kernels = build_library(
      dir / "root/Kernels.dll", device_code_source({{"sass 90"}}) + "void number(void) {}");
  FakePlugin{
      .containers = {}, .extra_source = "void number(); void* use = number;", .flags = {kernels}}
      .build(plugin);
  const Plugin thin = open("demo", rooted(dir / "root"));
  EXPECT_TRUE(thin.explain("sm90").chosen());
  EXPECT_EQ(thin.explain("sm120").candidates()[0].detail,
            "has no code for sm120, only SASS 90, in " + kernels);
}

}  // namespace
}  // namespace archload::test
