// What the compiler and the build make of an author's declarations.
#include "authors/fixture.hpp"

namespace archload::test {
namespace {

TEST_F(Author, ADeclarationOfAnOpThatIsNotThereFailsToCompile) {
  const std::string source = write_file(dir / "wrong.cpp", R"c++(
#include <archload/plugin.hpp>
    void op(const archload::Context&, archload::Tensor, archload::MutableTensor) {}
    ARCHLOAD_OP(op, "x, out")
    ARCHLOAD_BACKWARD(op, absent)
    ARCHLOAD_RANDOM(missing))c++");
  const Result result =
      run({ARCHLOAD_TEST_CXX_COMPILER, "-std=c++17", "-fsyntax-only", kIncludeOption, source});
  EXPECT_MENTIONS(result.err, "archload_signature_absent", "archload_signature_missing");
}

// Against a runtime of a few lines, as the fault needs two GPUs. Context 10 + N is GPU N's primary
// one, and 20 + N another of its contexts, such as a green one.
TEST_F(Author, AThreadGetsBackTheContextThatItHad) {
  write_file(dir / "cuda_runtime_api.h",
             R"c++(
#include <string.h>
#define CUDART_VERSION 12000
               enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation, cudaEnableDefault };
               inline long context;
               inline cudaError_t cudaGetLastError() { return cudaSuccess; }
               inline const char* cudaGetErrorString(int) { return ""; }
               inline const char* cudaGetErrorName(int) { return ""; }
               inline cudaError_t cudaGetDriverEntryPoint(const char* name, void** to, int) {
                 if (strstr(name, "GetCurrent")) *to = (void*)+[](long* out) { return *out = context, 0; };
                 if (strstr(name, "CtxGetDevice"))
                   *to = (void*)+[](int* out) { return *out = context % 10, int(!context); };
                 if (strstr(name, "SetCurrent")) *to = (void*)+[](long in) { return context = in, 0; };
                 if (strstr(name, "DeviceGet")) *to = (void*)+[](int* out, int index) { return *out = index, 0; };
                 if (strstr(name, "Retain")) *to = (void*)+[](long* out, int gpu) { return *out = 10 + gpu, 0; };
                 return cudaSuccess;
               })c++");
  const std::string source = write_file(dir / "guard.cpp", R"c++(
#include <archload/plugin_cuda.hpp>
    int main() {
      const long before[] = {0, 10, 20, 21};
      for (long had : before) {
        context = had;
        printf("%ld>", (archload::DeviceGuard(1), context));
        printf("%ld ", context);
      }
    })c++");
  const Result built = run({ARCHLOAD_TEST_CXX_COMPILER, "-std=c++17", "-I" + dir.path(),
                            kIncludeOption, source, "-o", dir / "guard"});
  ASSERT_EQ(built.status, 0) << built.all();
  EXPECT_EQ(run({dir / "guard"}).out, "11>0 11>10 11>20 21>21 ");
}

TEST_F(Author, APluginWithGpuCodeServesTheCpuOnlyIfItSaysSo) {
  if (!kHasNvcc) GTEST_SKIP() << "needs nvcc";
  write_file(dir / "only/CMakeLists.txt", R"(
    cmake_minimum_required(VERSION 3.25)
    project(only CXX)
    find_package(archload REQUIRED)
    archload_add_plugin(only SOURCES only.cu EXCLUDE sm90 sm100)
    archload_add_plugin(both SOURCES only.cu EXCLUDE sm90 sm100 CPU ON DEFINITIONS BOTH))");
  write_file(dir / "only/only.cu", R"(
    #include <archload/plugin.hpp>
    using namespace archload;
    __global__ void fill(float* out) { *out = 1; }
    void kernel(const Context&, MutableTensor out) { fill<<<1, 1>>>(out.dense()); }
    void host(const Context&, MutableTensor out) { *out.data<float>() = 2; }
    #ifdef BOTH
    ARCHLOAD_PLUGIN(both, "1")
    #else
    ARCHLOAD_PLUGIN(only, "1")
    #endif
    ARCHLOAD_OP(kernel, "out")
    ARCHLOAD_GPU_ONLY(kernel)
    ARCHLOAD_EXAMPLE(kernel, "out=f32[1]", 0)
    ARCHLOAD_OP(host, "out"))");
  ASSERT_TRUE(builds(dir / "only", true));
  Options options;
  options.roots = {root};
  float value = 0;
  const TensorView out(&value, cpu(), {1});
  EXPECT_EQ(open("only", options).op("host").try_call(out), ARCHLOAD_UNUSABLE);
  EXPECT_MENTIONS(archload_last_error(), "has no CPU code", "CPU ON");
  const Plugin both = open("both", options);
  EXPECT_EQ(both.op("kernel").try_call(out), ARCHLOAD_UNUSABLE);
  EXPECT_MENTIONS(archload_last_error(), "both.kernel: has GPU code only");
  both.op("host")(out);
  EXPECT_EQ(value, 2);
  const Result verified = archload({"verify", "both", "--root", root});
  EXPECT_EQ(verified.status, 0) << verified.all();
  EXPECT_MENTIONS(verified.out, "absent: has GPU code only");
  EXPECT_OMITS(verified.out, "Passed");
}

TEST_F(Author, TheNeighborsExampleIsGpuOnly) {
  if (!kHasNvcc) GTEST_SKIP() << "needs nvcc";
  ASSERT_EQ(configure(ARCHLOAD_TEST_SOURCE_DIR "/examples/neighbors", true).status, 0);
  const Result built =
      run({ARCHLOAD_TEST_CMAKE, "--build", build, "-j", "2", "--target", "neighbors_generic"});
  ASSERT_EQ(built.status, 0) << built.all();
  const auto loaded = [&](const char* gpu) {
    return archload({"explain", "neighbors", "--root", root, "--gpu", gpu}).all();
  };
  EXPECT_MENTIONS(loaded("cpu"), "has no CPU code");
  EXPECT_MENTIONS(loaded("sm90"), "generic/neighbors.so\nTarget");
}

}  // namespace
}  // namespace archload::test
