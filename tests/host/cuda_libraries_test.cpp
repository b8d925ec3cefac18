// Finding CUDA's libraries in every layout. Sonames of CUDA 88 and 89 stand for two releases that
// cannot be on the machine already.
#include <dlfcn.h>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

std::string build_numbered(const std::string& path, int number, const Arguments& flags = {}) {
  return build_library(path, "int number(void) { return " + std::to_string(number) + "; }", flags);
}

class CudaLibraries : public testing::Test {
 protected:
  // The plugin answers with the number of the library that it got.
  void build_plugin_needing(const std::string& soname, Arguments flags = {}) const {
    flags.push_back(build_numbered(dir / "link/" + soname, 0));
    FakePlugin{.id = "number()", .extra_source = "int number(void);", .flags = flags}.build(
        dir / "root/demo.so");
  }

  int32_t number_seen(const Options& options = {}) const {
    return call_for_int(open("demo", rooted(dir / "root", options)), cpu());
  }

  TempDir dir;
  std::string site_packages = dir / "venv/lib/python3.12/site-packages";
};

TEST_F(CudaLibraries, EachLayoutInOrderWithWhereItCameFrom) {
  const std::pair<const char*, const char*> places[] = {
      {"named/nvidia/cu13/lib", "pip"},
      {"venv/lib/python3.12/site-packages/nvidia/cu13/lib", "pip"},
      {"venv/lib/python3.12/site-packages/nvidia/cuda_runtime/lib", "pip"},
      {"conda/lib", "conda"},
      {"conda/targets/x86_64-linux/lib", "conda"},
      {"path", "LD_LIBRARY_PATH"},
      {"home/lib64", "CUDA_HOME"},
      {"home/nvvm/lib64", "CUDA_HOME"},
      {"cudapath/targets/sbsa-linux/lib", "CUDA_PATH"},
      {"kit/lib64", "nvcc"}};
  const std::string built = build_library(dir / "libcudart.so.88");
  for (const auto& [folder, via] : places) copy_file(built, dir / folder + "/libcudart.so.88");
  copy_file("/bin/sh", dir / "kit/bin/nvcc");
  const RunOptions options{{{"VIRTUAL_ENV", dir / "venv"},
                            {"CONDA_PREFIX", dir / "conda"},
                            {"LD_LIBRARY_PATH", dir / "path"},
                            {"CUDA_HOME", dir / "home/"},
                            {"CUDA_PATH", dir / "cudapath"},
                            {"PATH", dir / "kit/bin"}}};
  const Arguments command{"find", "cudart", "--cuda", "88", "--site-packages", dir / "named"};
  for (const auto& [folder, via] : places) {
    const std::string path = dir / folder + "/libcudart.so.88";
    EXPECT_EQ(run_archload(command, options).first_line(), path + " (found via " + via + ")");
    remove_all(path);
  }
  EXPECT_EQ(run_archload(command, options).status, 1);
}

TEST_F(CudaLibraries, WheelsOnPythonsPathAreFoundButNeverInTheWorkingDirectory) {
  const std::string path = build_library(dir / "layer/nvidia/cu13/lib/libcudart.so.88");
  const auto find = [&](const std::string& entries) {
    return run_archload({"find", "libcudart.so.88"}, {{{"PYTHONPATH", entries}}, dir / "layer"});
  };
  EXPECT_EQ(find("/nowhere:" + dir / "layer").first_line(), path + " (found via pip)");
  EXPECT_EQ(find(".:").status, 1);
}

TEST_F(CudaLibraries, AShortNameIsTheNewestThatTheDriverRuns) {
  const std::string nvidia = site_packages + "/nvidia";
  const struct {
    const char* name;
    std::string for_12;
    std::string for_13;
  } cases[] = {{"nvrtc", "cuda_nvrtc/lib/libnvrtc.so.12", "cu13/lib/libnvrtc.so.13"},
               {"nvjitlink", "nvjitlink/lib/libnvJitLink.so.12", "cu13/lib/libnvJitLink.so.13"},
               {"cufft", "cufft/lib/libcufft.so.11", "cu13/lib/libcufft.so.12"},
               {"nvvm", "cuda_nvcc/nvvm/lib64/libnvvm.so", "cu13/lib/libnvvm.so.4"}};
  build_library(nvidia + "/cuda_nvrtc/lib/libnvrtc-builtins.so.12.8");
  build_library(nvidia + "/cu13/lib/libnvrtc-builtins.so.13.0");
  for (const auto& [name, for_12, for_13] : cases) {
    const std::string old = build_library(nvidia + "/" + for_12);
    const std::string recent = build_library(nvidia + "/" + for_13);
    const auto find = [&, name = name](const char* driver, const Arguments& more) {
      Arguments command{"find", name};
      command.insert(command.end(), more.begin(), more.end());
      return run_archload(
                 command,
                 {with_gpus("9.0", {{"VIRTUAL_ENV", dir / "venv"}, {"STAND_IN_CUDA", driver}})})
          .out;
    };
    EXPECT_MENTIONS(find("13000", {}), recent);
    EXPECT_MENTIONS(find("12080", {}), old);
    EXPECT_MENTIONS(find("13000", {"--cuda", "12"}), old);
    EXPECT_MENTIONS(find("12080", {"--cuda", "13.0"}), recent);
  }
}

TEST_F(CudaLibraries, ARuntimeThatOnlyPipHasIsLoadedFirst) {
  if (!in_own_process()) return;
  build_plugin_needing("libcudart.so.88");
  build_numbered(site_packages + "/nvidia/cuda_runtime/lib/libcudart.so.88", 7);
  EXPECT_EQ(error_of([&] { number_seen(); }).code(), ARCHLOAD_UNUSABLE);
  EXPECT_EQ(number_seen({.site_packages = {site_packages}}), 7);
  EXPECT_EQ(find_cuda_library("cudart")->found_via, "already-loaded");
}

TEST_F(CudaLibraries, CondasAreLoadedWithTheirOwnDependenciesFirst) {
  if (!in_own_process()) return;
  build_plugin_needing("libcublas.so.88");
  const std::string light = build_numbered(dir / "conda/targets/any/lib/libcublasLt.so.88", 8);
  build_library(dir / "conda/lib/libcublas.so.88", "", {light});
  const ScopedVariable conda("CONDA_PREFIX", dir / "conda");
  EXPECT_EQ(number_seen(), 8);
}

TEST_F(CudaLibraries, APluginInSitePackagesFindsItsNeighbours) {
  if (!in_own_process()) return;
  build_plugin_needing("libcudart.so.88");
  copy_file(dir / "root/demo.so", site_packages + "/demo/generic/demo.so");
  build_numbered(site_packages + "/nvidia/cu13/lib/libcudart.so.88", 9);
  EXPECT_EQ(call_for_int(open("demo", rooted(site_packages + "/demo")), cpu()), 9);
}

TEST_F(CudaLibraries, ThePluginsOwnRunpathBeatsPip) {
  if (!in_own_process()) return;
  build_plugin_needing("libcudart.so.88", {"-Wl,--enable-new-dtags,-rpath,$ORIGIN/own"});
  build_numbered(dir / "root/own/libcudart.so.88", 1);
  build_numbered(site_packages + "/nvidia/cu13/lib/libcudart.so.88", 2);
  EXPECT_EQ(number_seen({.site_packages = {site_packages}}), 1);
}

TEST_F(CudaLibraries, ASimilarNameThatIsAlreadyLoadedIsIgnored) {
  if (!in_own_process()) return;
  for (const char* similar : {"libcudart_stub.so", "libcudart_stub.so.88", "xlibcudart.so.88"}) {
    ASSERT_NE(dlopen(build_numbered(dir / similar, 1).c_str(), RTLD_NOW), nullptr);
  }
  const std::string real = build_numbered(site_packages + "/nvidia/cu13/lib/libcudart.so.88", 2);
  EXPECT_EQ(find_cuda_library("cudart", {88, {site_packages}})->path, real);
  build_plugin_needing("libcudart.so.88");
  EXPECT_EQ(number_seen({.site_packages = {site_packages}}), 2);
}

TEST_F(CudaLibraries, NvrtcAndItsBuiltinsComeFromOneFolder) {
  if (!in_own_process()) return;
  // Like the real one, it opens its builtins by name, and only when used.
  const std::string nvrtc =
      "#include <dlfcn.h>\nint number(void) {"
      " void* builtins = dlopen(\"libnvrtc-builtins.so.88.1\", RTLD_NOW | RTLD_NOLOAD);"
      " return builtins ? ((int (*)(void))dlsym(builtins, \"number\"))() : -1; }";
  build_plugin_needing("libnvrtc.so.88");
  build_library(site_packages + "/nvidia/cu13/lib/libnvrtc.so.88", nvrtc, {"-ldl"});
  build_numbered(dir / "path/libnvrtc-builtins.so.88.1", 1);
  build_library(dir / "kit/lib64/libnvrtc.so.88", nvrtc, {"-ldl"});
  build_numbered(dir / "kit/lib64/libnvrtc-builtins.so.88.1", 2);
  const ScopedVariable path("LD_LIBRARY_PATH", dir / "path");
  const ScopedVariable home("CUDA_HOME", dir / "kit");
  EXPECT_EQ(number_seen({.site_packages = {site_packages}}), 2);
}

TEST_F(CudaLibraries, FindCanLoadNvrtcWithItsBuiltins) {
  if (!in_own_process()) return;
  const std::string nvrtc = build_library(site_packages + "/nvidia/cu13/lib/libnvrtc.so.88");
  const std::string builtins =
      build_library(site_packages + "/nvidia/cu13/lib/libnvrtc-builtins.so.88.0");
  EXPECT_EQ(find_cuda_library("libnvrtc.so.88", {0, {site_packages}})->path, nvrtc);
  EXPECT_OMITS(read_file("/proc/self/maps"), nvrtc);
  EXPECT_EQ(find_cuda_library("nvrtc", {88, {site_packages}, true})->found_via, "pip");
  EXPECT_MENTIONS(read_file("/proc/self/maps"), nvrtc, builtins);
}

TEST_F(CudaLibraries, TheFirstLineSaysWhichVersionIsNeededAndWhichWasFound) {
  build_plugin_needing("libnvrtc.so.88");
  const std::string other = build_library(site_packages + "/nvidia/cu13/lib/libnvrtc.so.89");
  const Error error = error_of([&] { number_seen({.site_packages = {site_packages}}); });
  EXPECT_EQ(error.report()->candidates()[0].verdict, "missing-library");
  EXPECT_MENTIONS(first_line(error.what()), "needs libnvrtc.so.88", "libnvrtc.so.89 at " + other,
                  "pip install nvidia-cuda-nvrtc", "CUDA 88");
}

TEST_F(CudaLibraries, AnOlderMinorThatLacksASymbolIsBlamed) {
  if (!in_own_process()) return;
  const std::string old = build_library(dir / "root/libnvJitLink.so.88");
  FakePlugin{.extra_source = "int __nvJitLinkCreate_88_9(); void* use = __nvJitLinkCreate_88_9;",
             .flags = {old, "-Wl,-rpath,$ORIGIN"}}
      .build(dir / "root/demo.so");
  EXPECT_MENTIONS(first_line(error_of([&] { number_seen(); }).what()), "__nvJitLinkCreate_88_9",
                  old + " is from an older CUDA release");
}

TEST_F(CudaLibraries, ALibrarysOwnVariableServesItAlone) {
  const std::pair<const char*, const char*> homes[] = {{"NCCL_HOME", "build/lib/libnccl.so.88"},
                                                       {"CUDNN_PATH", "lib64/libcudnn_ops.so.88"}};
  build_library(dir / "home/lib/libcudart.so.88");
  for (const auto& [variable, file] : homes) {
    const std::string path = build_library(dir / "home/" + file);
    const std::string soname = path.substr(path.rfind('/') + 1);
    const RunOptions options{{{variable, dir / "home"}}};
    EXPECT_MENTIONS(run_archload({"find", soname}).out, "not found", variable);
    EXPECT_EQ(run_archload({"find", soname}, options).first_line(),
              path + " (found via " + variable + ")");
    EXPECT_EQ(run_archload({"find", "libcudart.so.88"}, options).status, 1);
    EXPECT_EQ(run_archload({"find", "cudart", "--cuda", "88"}, options).status, 1);
  }
  const RunOptions both{{{"NCCL_HOME", dir / "home"}, {"CUDA_HOME", dir / "home"}}};
  EXPECT_MENTIONS(run_archload({"find", "libcudart.so.88"}, both).out, "via CUDA_HOME");
}

TEST_F(CudaLibraries, WheelsOutsideTheToolkitHaveTheirOwnLayouts) {
  const auto find = [&](const char* name, int cuda) {
    return find_cuda_library(name, {cuda, {site_packages}}).value_or(CudaLibrary{}).path;
  };
  const auto install = [&](const char* file) { return build_library(site_packages + file); };
  const std::string for_12 = install("/nvidia/cublasmp/cu12/lib/libcublasmp.so.0");
  const std::string for_13 = install("/nvidia/cublasmp/cu13/lib/libcublasmp.so.0");
  EXPECT_EQ(find("cublasMp", 12), for_12);
  EXPECT_EQ(find("cublasMp", 13), for_13);
  const std::string quantum = install("/cuquantum/lib/libcustatevec.so.1");
  EXPECT_EQ(find("custatevec", 13), quantum);
  const std::string nvpl = install("/nvpl/lib/libnvpl_fftw.so.0");
  EXPECT_EQ(find("nvpl_fftw", 13), nvpl);
}

TEST_F(CudaLibraries, ARuntimeOnTheLoadersPathLeadsToItsToolkit) {
  build_library(dir / "kit/targets/x86_64-linux/lib/libcudart.so.19");
  const std::string cupti = build_library(dir / "kit/extras/CUPTI/lib64/libcupti.so.19");
  EXPECT_EQ(run_archload({"find", "cupti", "--cuda", "19"},
                         {{{"LD_LIBRARY_PATH", dir / "kit/targets/x86_64-linux/lib"}}})
                .first_line(),
            cupti + " (found via toolkit)");
}

TEST_F(CudaLibraries, AToolkitCanBeATreeOfLinksIntoAStore) {
  const auto link = [&](const std::string& stored, const std::string& name) {
    return make_link(stored, dir / "tree/" + name);
  };
  link(copy_file("/bin/sh", dir / "store/nvcc/bin/nvcc"), "bin/nvcc");
  link(write_file(dir / "store/nvcc/bin/nvcc.profile", ""), "bin/nvcc.profile");
  const std::string nvrtc =
      link(build_library(dir / "store/1/blob", "", {"-Wl,-soname=libnvrtc.so.88"}),
           "lib/libnvrtc.so.88");
  link(build_library(dir / "store/2/libnvrtc-builtins.so.88.0"), "lib/libnvrtc-builtins.so.88.0");
  link(build_library(dir / "store/3/stubs/libcublas.so.88"), "lib/libcublas.so.88");
  make_link("../../tree/bin/nvcc", dir / "user/bin/nvcc");
  build_library(dir / "user/lib/libnvrtc.so.88");
  build_library(dir / "user/lib/libnvrtc-builtins.so.88.0");
  build_library(dir / "without_builtins/libnvrtc.so.88");
  const RunOptions options{
      {{"PATH", dir / "user/bin"}, {"LD_LIBRARY_PATH", dir / "without_builtins"}}};
  EXPECT_EQ(run_archload({"find", "libnvrtc.so.88"}, options).first_line(),
            nvrtc + " (found via nvcc)");
  EXPECT_EQ(run_archload({"find", "libcublas.so.88"}, options).status, 1);
}

TEST_F(CudaLibraries, OneOfPipsThatCannotBeLoadedIsNotCalledMissing) {
  if (!in_own_process()) return;
  const Arguments versioned{"-Wl,--version-script=" +
                            write_file(dir / "map", "libnvJitLink.so.88 { global: *; };")};
  const std::string lib = site_packages + "/nvidia/cu13/lib/";
  const std::string old = build_library(dir / "old/libnvJitLink.so.88", "int older;", versioned);
  const std::string recent = build_library(lib + "libnvJitLink.so.88", "int newer;", versioned);
  const std::string sparse =
      build_library(lib + "libcusparse.so.88", "extern int newer; void* use = &newer;", {recent});
  build_plugin_needing("libcusolver.so.88");
  build_numbered(lib + "libcusolver.so.88", 1, {sparse});
  ASSERT_NE(dlopen(old.c_str(), RTLD_NOW), nullptr);
  const Error error = error_of([&] { number_seen({.site_packages = {site_packages}}); });
  EXPECT_EQ(error.report()->candidates()[0].verdict, "load-failed");
  EXPECT_MENTIONS(first_line(error.what()), "needs " + sparse, "newer", "The copy in use, " + old,
                  recent + " has it");
}

TEST_F(CudaLibraries, FindVariantLoadsWhatTheCallersDlopenWouldMiss) {
  if (!in_own_process()) return;
  const std::string lib = site_packages + "/nvidia/cu13/lib/";
  const std::string file = build_library(site_packages + "/good/generic/libplain.so", "",
                                         {build_library(lib + "libcudart.so.88")});
  EXPECT_EQ(find_variant("plain", site_packages + "/good", cpu()), file);
  EXPECT_OMITS(read_file("/proc/self/maps"), file);
  EXPECT_NE(dlopen(file.c_str(), RTLD_NOW), nullptr);

  build_library(site_packages + "/bad/generic/libplain.so", "",
                {build_library(lib + "libcublas.so.88", "", {"-Wl,-z,nodlopen"})});
  const LogCapture log;
  find_variant("plain", site_packages + "/bad", cpu());
  ASSERT_EQ(log.warnings.size(), 1U);
  EXPECT_MENTIONS(log.warnings[0], lib + "libcublas.so.88", "-z nodlopen");
}

TEST_F(CudaLibraries, NorIsAnOlderCopyBlamedThatTheLoaderSettledFor) {
  build_plugin_needing("libcudart.so.88");
  const std::string refused =
      build_numbered(site_packages + "/nvidia/cu13/lib/libcudart.so.88", 1, {"-Wl,-z,nodlopen"});
  build_library(dir / "old/libcudart.so.88");
  EXPECT_MENTIONS(run_archload({"load", "demo", "--root", dir / "root", "--gpu", "cpu"},
                               {{{"VIRTUAL_ENV", dir / "venv"}, {"LD_LIBRARY_PATH", dir / "old"}}})
                      .first_line(),
                  "needs " + refused, "-z nodlopen");
}

}  // namespace
}  // namespace archload::test
