// What the driver makes of slimmed and split libraries that nvcc built.
#include <future>

#include "fixture.hpp"

namespace archload::test {
namespace {

// Its answer is the architecture of the image that ran, and 1 more for an `a` one.
constexpr const char* kKernelSource = R"(
#include <cstdio>
__device__ int table[40000] = {1};
__global__ void which(int* out) {
#ifdef __CUDA_ARCH__
  *out = __CUDA_ARCH__ + table[threadIdx.x + 1];
#endif
#ifdef __CUDA_ARCH_SPECIFIC__
  ++*out;
#endif
}
extern "C" int answer() {
  int* out = nullptr;
  if (cudaMallocHost(&out, sizeof *out) != cudaSuccess) return 42;
  which<<<1, 1>>>(out);
  const cudaError_t error = cudaGetLastError();
  cudaDeviceSynchronize();
  error ? fputs(cudaGetErrorName(error), stderr) : fprintf(stderr, "%d", *out);
  return 42;
})";

class SlimOnGpu : public Slim {
 protected:
  void SetUp() override {
    const Result gpus = run({"/bin/sh", "-c", "nvidia-smi --query-gpu=compute_cap --format=csv"});
    if (gpus.out.find("\n9.0") != std::string::npos && ARCHLOAD_TEST_NVCC[0] != 0) return;
    if (std::getenv("ARCHLOAD_TEST_REQUIRE_GPU") != nullptr && gpus.status != 0) {
      FAIL() << "a GPU is required";
    }
    GTEST_SKIP() << "needs a 9.0 GPU and nvcc";
  }

  // `images` are like "sm_90a" and "compute_80".
  static void expect_to_run(const Arguments& images, Arguments flags, const std::string& answer) {
    const TempDir dir;
    const std::string name =
        images.front() + " to " + images.back() + (flags.empty() ? "" : flags[0]);
    const bool is_relocatable = flags == Arguments{"-rdc=true"};
    for (const std::string& image : images) {
      flags.push_back("-gencode=arch=compute" + image.substr(image.find('_')) + ",code=" + image);
    }
    flags.insert(flags.begin(), {ARCHLOAD_TEST_NVCC, "-shared", "-Xcompiler=-fPIC", "-o",
                                 dir / "a.so", write_file(dir / "a.cu", kKernelSource)});
    ASSERT_EQ(run(flags).status, 0) << name;
    EXPECT_EQ(load({dir / "a.so"}).messages, answer) << name;
    slim(dir / "a.so", "sm90", {"-o", dir / "slimmed.so"});
    EXPECT_EQ(load({dir / "slimmed.so"}).messages, answer) << name;
    slim(dir / "a.so", "sm90", {"-o", dir / "best.so", "--best"});
    EXPECT_EQ(load({dir / "best.so"}).messages, answer) << name;

    const std::string path =
        write_zip(dir / kWheelName, {{"a.so", read_file(dir / "a.so")},
                                     {"demo-1.0.dist-info/METADATA", "Name: demo\nVersion: 1.0\n"},
                                     {"demo-1.0.dist-info/RECORD", ""}});
    EXPECT_EQ(run_archload({"split", path, "-o", dir / "wheels"}).err, "") << name;
    const auto install = [&](const std::string& wheel) {
      for (const auto& [entry, content] : read_zip(wheel))
        write_file(dir / "site/" + entry, content);
    };
    install(dir / "wheels/" + kWheelName);
    const std::string error = is_relocatable ? "SymbolNotFound" : "NoKernelImageForDevice";
    EXPECT_MENTIONS(load({dir / "site/a.so"}).messages, "==1.0'\ncudaError" + error) << name;
    for (const auto& each : fs::directory_iterator(dir / "wheels")) install(each.path());
    EXPECT_EQ(load({dir / "site/a.so"}).messages, answer) << name;
  }
};

TEST_F(SlimOnGpu, TheSameImageRunsAsBefore) {
  load({});  // builds the program, before the threads could each
  std::vector<std::future<void>> runs;
  for (const auto& [images, flags, answer] :
       std::vector<std::tuple<Arguments, Arguments, std::string>>{
           {{"sm_80", "sm_90", "sm_90a"}, {}, "901"},
           {{"sm_90a", "sm_90", "sm_80"}, {}, "901"},
           {{"compute_90a", "sm_90"}, {}, "900"},
           {{"compute_75", "compute_80", "sm_80"}, {}, "800"},
           {{"compute_80", "compute_75"}, {"--no-compress"}, "800"},
           {{"compute_90", "compute_90a"}, {}, "901"},
           {{"compute_90a", "compute_90"}, {"--compress-mode=speed"}, "901"},
           {{"sm_80", "sm_90", "compute_90"}, {"--no-compress"}, "900"},
           {{"sm_80", "sm_90", "compute_80"}, {"-rdc=true"}, "900"},
           {{"sm_80", "compute_80"}, {"-rdc=true"}, "800"}}) {
    runs.push_back(std::async(std::launch::async, expect_to_run, images, flags, answer));
  }
}

}  // namespace
}  // namespace archload::test
