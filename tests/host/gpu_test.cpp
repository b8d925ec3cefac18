// What only a real GPU can show.
#include <sys/wait.h>
#include <unistd.h>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    if (kHaveNvcc && gpu_count() > 0) return;
    if (std::getenv("ARCHLOAD_TEST_REQUIRE_GPU") != nullptr) FAIL() << "a GPU is required";
    GTEST_SKIP() << "needs a GPU and nvcc";
  }

  // Host memory that kernels can reach.
  template <class T>
  static T* map_memory(const Plugin& plugin, int64_t count) {
    T* memory = nullptr;
    plugin.op("map_memory").on(cuda(0))(TensorView(&memory, cpu(), kInt64, {1}), count * sizeof(T));
    return memory;
  }

  static int32_t mark_from_kernel(const Plugin& plugin) {
    auto* result = map_memory<int32_t>(plugin, 1);
    *result = 0;
    plugin.op("mark")(TensorView(result, cuda(0), {1}));
    plugin.op("synchronize").on(cuda(0))();
    return *result;
  }

  static int32_t default_mark() { return gpu_capability(0).major == 9 ? 1 : 2; }

  Plugin plugin = open("test_ops", rooted(kTestRoot));
};

TEST_F(Gpu, VariantsWithTheSameKernelEachRunTheirOwn) {
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(mark_from_kernel(plugin), default_mark());
    EXPECT_EQ(mark_from_kernel(open("test_ops", rooted(kTestRoot, {.precise = true}))), 2);
    EXPECT_EQ(mark_from_kernel(open("test_ops", rooted(kTestRoot, {.variant = "generic"}))), 2);
  }
}

TEST_F(Gpu, StateAndScratch) {
  int32_t state[3] = {};
  plugin.op("read_state").on(cuda(0))(TensorView(state, cpu(), {3}));
  EXPECT_EQ(state[0], ARCHLOAD_DEVICE_CUDA);

  auto* numbers = map_memory<float>(plugin, 200);
  for (int index = 0; index < 100; ++index) numbers[index] = static_cast<float>(index);
  plugin.op("reverse").with_scratch(numbers + 100, 400)(TensorView(numbers, cuda(0), {100}));
  plugin.op("synchronize").on(cuda(0))();
  for (int index = 0; index < 100; ++index) EXPECT_EQ(numbers[index], 99 - index);
}

TEST_F(Gpu, AFailedLaunchIsAnErrorAndTheNextWorks) {
  const Error error = error_of([&] { plugin.op("misbehave").on(cuda(0))("launch"); });
  EXPECT_EQ(error.code(), ARCHLOAD_OP_FAILED);
  EXPECT_MENTIONS(error.what(), "test_ops.misbehave: CUDA failed while launching a kernel",
                  "cudaErrorInvalid");
  EXPECT_EQ(mark_from_kernel(plugin), default_mark());
}

TEST_F(Gpu, APluginLinkedToTheSharedRuntimeRuns) {
  const Plugin shared = open("test_ops", rooted(std::string(kTestRoot) + "_shared_runtime"));
  EXPECT_MENTIONS(inspect(shared.report(cuda(0)).chosen()->path), "libcudart.so.");
  EXPECT_EQ(mark_from_kernel(shared), 2);
}

TEST_F(Gpu, AChildForkedAfterAnAvailabilityCheckLaunchesAKernel) {
  if (!in_own_process()) return;
  ASSERT_TRUE(plugin.available(cuda(0)));
  const pid_t child = fork();
  if (child == 0) _exit(mark_from_kernel(plugin));
  int status = 0;
  waitpid(child, &status, 0);
  ASSERT_TRUE(WIFEXITED(status));
  EXPECT_EQ(WEXITSTATUS(status), default_mark());
}

}  // namespace
}  // namespace archload::test
