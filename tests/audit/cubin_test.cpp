// Which kernels a cubin has and which are empty.
#include <gtest/gtest.h>

#include <map>

#include "fuzz/forged.hpp"
#include "fuzz/image_properties.hpp"
#include "fuzz/mutations.hpp"
#include "images/kernels.hpp"
#include "support/libraries.hpp"

namespace archload::test {
namespace {

using Emptiness = std::map<std::string, bool>;

Emptiness by_code(const std::string& image) {
  Emptiness found;
  for (const host::Kernel& kernel : host::read_cubin_kernels(host::MemoryBytes(image))) {
    found[kernel.name] = kernel.empty;
  }
  return found;
}

TEST(Cubin, KernelsOfOldGpusAreEmptyOnlyIfTheyDoNothing) {
  const auto is_empty = [](uint32_t sm, const std::vector<uint64_t>& words) {
    std::string code;
    for (const uint64_t word : words) code += bytes_of(word);
    return by_code(cubin_of_code(sm, code)).at("k");
  };
  // As ptxas 12.6 writes `ret`, `trap` and `bar.sync`.
  const auto pascal = [](uint64_t body) -> std::vector<uint64_t> {
    return {0x001ffc00ffa007f6, 0x4c98078000870001, body, 0xe2400fffff87000f};
  };
  for (const uint32_t sm : {50, 61}) {
    EXPECT_TRUE(is_empty(sm, pascal(0xe30000000007000f)));
    EXPECT_TRUE(is_empty(sm, pascal(0xe3a00000001000c0)));
    EXPECT_FALSE(is_empty(sm, pascal(0xf0a81b8000070000)));
  }
  const auto volta = [](uint64_t body) -> std::vector<uint64_t> {
    return {
        0x00000a0000017a02, 0x000fc60000000f00, 0x000000fffffff389, 0x000fe200000e00ff, body, 0};
  };
  EXPECT_TRUE(is_empty(70, volta(0x794d)));
  EXPECT_TRUE(is_empty(70, volta(0x40000795c)));
  EXPECT_FALSE(is_empty(70, volta(0x7b1d)));
}

class NvccsCubin : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (std::string(ARCHLOAD_TEST_NVCC).empty()) GTEST_SKIP() << "needs nvcc";
  }

  // Beside a large kernel that calls a function.
  std::string compile(const std::string& kernels) const {
    const std::string source = write_file(dir / "k.cu", R"(
      #define KERNEL(name) extern "C" __global__ void name(float* x)
      __device__ __noinline__ float helper(float x) { return sinf(x); }
      KERNEL(large) { *x = helper(cosf(*x)) + tanf(x[1]) + powf(x[2], x[3]) + lgammaf(x[4]); }
      )" + kernels);
    const Result built =
        run({ARCHLOAD_TEST_NVCC, "-cubin", "-gencode=arch=compute_75,code=" + GetParam(), source,
             "-o", dir / "k.cubin"});
    EXPECT_EQ(built.status, 0) << built.all();
    return read_file(dir / "k.cubin");
  }

  const std::string stubs = "KERNEL(returns) {} KERNEL(traps) { __trap(); }";
  const TempDir dir;
};

TEST_P(NvccsCubin, ATinyKernelThatWorksIsNeverEmpty) {
  const Emptiness expected{{"large", false}, {"returns", true}, {"traps", true}, {"tiny", false}};
  for (const std::string body :
       {"*x = 1;", "*x = 1; __trap();", "for (;;) *(volatile float*)x = 1;", "__syncthreads();",
        "asm volatile(\"pmevent 1;\");"}) {
    const std::string image = compile(stubs + "KERNEL(tiny) {" + body + "}");
    EXPECT_EQ(by_code(image), expected) << body;
  }
}

TEST_P(NvccsCubin, Mutated) { expect_properties_hold("cubin", check_cubin, compile(stubs)); }

INSTANTIATE_TEST_SUITE_P(For, NvccsCubin, testing::Values("sm_75", "sm_90", "sm_120"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace archload::test
