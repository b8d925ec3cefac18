// Which kernels a cubin has and which are empty, by its code and by its start alone.
#include <gtest/gtest.h>

#include <map>

#include "fuzz/forged.hpp"
#include "fuzz/image_properties.hpp"
#include "fuzz/mutations.hpp"
#include "support/libraries.hpp"

namespace archload::test {
namespace {

using Emptiness = std::map<std::string, bool>;

Emptiness emptiness_of(const std::vector<host::Kernel>& kernels) {
  Emptiness found;
  for (const host::Kernel& kernel : kernels) found[kernel.name] = kernel.empty;
  return found;
}

Emptiness by_code(const std::string& image) {
  return emptiness_of(host::read_cubin_kernels(host::MemoryBytes(image)));
}

// Nothing if the start cannot tell.
Emptiness by_start(const std::string& image) {
  StingyBytes start(image);
  const auto kernels = host::read_leading_kernels(start);
  if (!kernels) return {};
  EXPECT_LT(start.given(), image.size() / 2);
  return emptiness_of(*kernels);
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

TEST(Cubin, CubsEmptyKernelIsNoReasonToReadOn) {
  const std::string name = "_ZN3cub17_V_300200_SM_90006detail11EmptyKernelIvEEvv";
  EXPECT_EQ(by_start(ptxas_cubin({"fill", name + "{}"}, 300'000)),
            (Emptiness{{"fill", false}, {name, true}}));
}

TEST(Cubin, ItsSymbolsNamesNeedNotRepeatThoseOfItsSections) {
  // As CUDA 13.5 writes them for 10.0 and later.
  std::string image = ptxas_cubin({"fill", "add"}, 300'000);
  const size_t names_at = image.rfind(".shstrtab");
  image.replace(names_at, 17, ".note.nv.tkinfo\0.", 17).insert(names_at, 40, '\0');
  EXPECT_EQ(by_start(image), (Emptiness{{"fill", false}, {"add", false}}));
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

TEST_P(NvccsCubin, ItsStartNamesItsKernelsItsStubsAndItsSource) {
  const std::string image = compile(stubs);
  const Emptiness expected{{"large", false}, {"returns", true}, {"traps", true}};
  EXPECT_EQ(by_code(image), expected);
  EXPECT_EQ(by_start(image), expected);
  StingyBytes start(image);
  EXPECT_EQ(host::read_source_capability(start), (host::Version{7, 5}));
}

TEST_P(NvccsCubin, ATinyKernelThatWorksIsNeverEmpty) {
  const Emptiness expected{{"large", false}, {"returns", true}, {"traps", true}, {"tiny", false}};
  for (const std::string body :
       {"*x = 1;", "*x = 1; __trap();", "for (;;) *(volatile float*)x = 1;", "__syncthreads();",
        "asm volatile(\"pmevent 1;\");"}) {
    const std::string image = compile(stubs + "KERNEL(tiny) {" + body + "}");
    EXPECT_EQ(by_code(image), expected) << body;
    if (const Emptiness quick = by_start(image); !quick.empty()) {
      EXPECT_EQ(quick, expected) << body;
    }
  }
}

TEST_P(NvccsCubin, Mutated) { expect_properties_hold("cubin", check_cubin, compile(stubs)); }

INSTANTIATE_TEST_SUITE_P(For, NvccsCubin, testing::Values("sm_75", "sm_90", "sm_120"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace archload::test
