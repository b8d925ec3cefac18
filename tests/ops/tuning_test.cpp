// The launch rules of GPUs that the tests cannot run on.
#include <gtest/gtest.h>

#include "blackwell.hpp"

namespace common_ops::gpu {
namespace {

constexpr Properties kT4{7, 40, 1024, 4 << 20};
constexpr Properties kH100{9, 132, 2048, 50 << 20};
constexpr Properties kB200{10, 148, 2048, 126 << 20};
constexpr Properties kRtx5090{12, 170, 1536, 96 << 20};
constexpr int64_t kHuge = int64_t{1} << 30;

TEST(Tuning, ClustersStayWithinTheDocumentedLimits) {
  EXPECT_EQ(portable_spec(kT4).largest_cluster, 1);
  EXPECT_EQ(blackwell_spec(kB200).largest_cluster, 16);
  EXPECT_EQ(blackwell_spec(kRtx5090).largest_cluster, 8);
}

TEST(Tuning, BlocksFillAMultiprocessor) {
  for (const Tuning& tuning :
       {portable_spec(kT4), hopper_spec(kH100), blackwell_spec(kB200), blackwell_spec(kRtx5090)}) {
    for (int64_t threads = 1; threads <= kHuge; threads *= 2) {
      EXPECT_EQ(tuning.resident_threads % tuning.flat_block(threads, true), 0) << threads;
    }
  }
}

TEST(Tuning, PrefetchingFitsTheCache) {
  EXPECT_EQ(portable_spec(kT4).prefetched_packs(kHuge), 0);
  Properties small_cache = kRtx5090;
  small_cache.cache_bytes = 4 << 20;
  for (const Properties& gpu : {kB200, kRtx5090, small_cache}) {
    const int64_t bytes = 16 * blackwell_spec(gpu).prefetched_packs(kHuge);
    EXPECT_GT(bytes, 0);
    EXPECT_LE(bytes, gpu.cache_bytes / 4);
  }
}

}  // namespace
}  // namespace common_ops::gpu
