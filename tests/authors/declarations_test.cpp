// What the compiler and the build make of an author's declarations.
#include "authors/fixture.hpp"

namespace archload::test {
namespace {

TEST_F(Author, AWrongDeclarationFailsToCompileAndNamesItsOp) {
  const std::string source = write_file(dir / "wrong.cpp", R"c++(
#include <archload/plugin.hpp>
    using namespace archload;
    void op(const Context&, Tensor, MutableTensor) {}
    constexpr auto &a = op, &b = op, &c = op, &d = op, &e = op, &right = op;
    ARCHLOAD_OP(a, "x, out")
    ARCHLOAD_RETURNS(a, "out = f32[rows]")
    ARCHLOAD_OP(b, "x, out")
    ARCHLOAD_RETURNS(b, "x = f32[1]")
    ARCHLOAD_OP(c, "x, out")
    ARCHLOAD_RETURNS(c, "out = f32[?]")
    ARCHLOAD_OP(d, "grad_out, grad_y")
    ARCHLOAD_BACKWARD(a, d)
    ARCHLOAD_OP(e, "x, out")
    ARCHLOAD_BACKWARD(e, absent)
    ARCHLOAD_OP(right, "x, out")
    ARCHLOAD_RETURNS(right, "out = x.dtype[min(x.numel, 2)] by default"))c++");
  const Result result =
      run({ARCHLOAD_TEST_CXX_COMPILER, "-std=c++17", "-fsyntax-only", kIncludeOption, source});
  EXPECT_MENTIONS(result.err, "ARCHLOAD_RETURNS(a) has a name that is neither",
                  "ARCHLOAD_RETURNS(b): each output must be",
                  "ARCHLOAD_RETURNS(c): a DeferredTensor",
                  "ARCHLOAD_BACKWARD(a, d): each parameter", "archload_signature_absent");
  EXPECT_OMITS(result.err, "ARCHLOAD_RETURNS(right");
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

TEST_F(Author, AnOpWithOnlyAKernelRefusesTheCpuUnasked) {
  if (!kHasNvcc) GTEST_SKIP() << "needs nvcc";
  write_file(dir / "only/CMakeLists.txt", R"(
    cmake_minimum_required(VERSION 3.25)
    project(only CXX)
    find_package(archload REQUIRED)
    archload_add_plugin(only SOURCES only.cu fill.cu EXCLUDE sm90 sm100))");
  write_file(dir / "only/fill.cu", R"(
    __global__ void fill(float* out) { *out = 1; }
    void launch(float* out) { fill<<<1, 1>>>(out); })");
  write_file(dir / "only/only.cu", R"(
    #include <archload/plugin.hpp>
    using namespace archload;
    void launch(float* out);
    void kernel(const Context&, MutableTensor out) { launch(out.dense()); }
    void host(const Context&, MutableTensor out) { *out.data<float>() = 2; }
    ARCHLOAD_PLUGIN(only, "1")
    ARCHLOAD_OP(kernel, "out")
    ARCHLOAD_EXAMPLE(kernel, "out=f32[1]", 0)
    ARCHLOAD_OP(host, "out"))");
  ASSERT_TRUE(builds(dir / "only", true));
  Options options;
  options.roots = {root};
  const Plugin only = open("only", options);
  float value = 0;
  const TensorView out(&value, cpu(), {1});
  EXPECT_EQ(only.op("kernel").try_call(out), ARCHLOAD_UNUSABLE);
  EXPECT_MENTIONS(archload_last_error(), "only.kernel: has GPU code only");
  only.op("host")(out);
  EXPECT_EQ(value, 2);
  const Result verified = archload({"verify", "only", "--root", root});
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
