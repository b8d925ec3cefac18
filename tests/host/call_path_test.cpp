// A program of its own, as it replaces malloc and the lock functions to count their use.
#include <dlfcn.h>
#include <pthread.h>

#include "host/helpers.hpp"

namespace {

thread_local int allocations = 0;
thread_local int locks = 0;

template <class Lock>
int count_lock(const char* name, Lock* lock) {
  ++locks;
  return reinterpret_cast<int (*)(Lock*)>(dlsym(RTLD_NEXT, name))(lock);
}

}  // namespace

extern "C" {
void* __libc_malloc(size_t);  // NOLINT(bugprone-reserved-identifier): glibc's own

void* malloc(size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}
int pthread_mutex_lock(pthread_mutex_t* lock) noexcept { return count_lock(__func__, lock); }
int pthread_rwlock_rdlock(pthread_rwlock_t* lock) noexcept { return count_lock(__func__, lock); }
}

namespace archload::test {
namespace {

TEST(CallPath, TakesNoLockAndAllocatesNothingAfterTheFirstCall) {
  const Plugin plugin = open("test_ops", rooted(kTestRoot));
  const Op echo = plugin.op("echo");
  const Op reverse = plugin.op("reverse");
  char text[64];
  float numbers[4] = {};
  float scratch[4];
  const int64_t shape[] = {4};
  const archload_tensor without_strides{numbers, cpu(), 1, kFloat32, shape, nullptr, 0};
  const auto calls = [&] {
    allocations = locks = 0;
    echo.on(nullptr)(TensorView(text, cpu(), kUInt8, {64}), 1, 2, true, "x", without_strides);
    reverse.with_scratch(scratch, sizeof scratch)(without_strides);
    return std::pair(allocations, locks);
  };

  const auto [first_allocations, first_locks] = calls();
  EXPECT_GT(first_allocations, 0) << "the counter is not in use";
  EXPECT_GT(first_locks, 0) << "the counter is not in use";
  EXPECT_EQ(calls(), std::pair(0, 0));
}

TEST(CallPath, NorDoesACallThatIsDeclined) {
  const TempDir dir;
  FakePlugin{.id = "100", .declines = "1"}.build(dir / "sm100/demo.so");
  FakePlugin{.id = "1"}.build(dir / "generic/demo.so");
  const Op op = open("demo", rooted(dir.path())).op("identify");
  int32_t result = 0;
  const TensorView out(&result, cpu(), {1});
  op(out);
  allocations = locks = result = 0;
  op(out);
  EXPECT_EQ(std::tuple(allocations, locks, result), std::tuple(0, 0, 1));
}

}  // namespace
}  // namespace archload::test
