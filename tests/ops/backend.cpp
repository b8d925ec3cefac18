#include "backend.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>

#include "gpu.hpp"

namespace ops_test {
namespace {

// Found from the executable, so that a build tree can be copied to a machine with a GPU.
std::filesystem::path folder_of(const std::string& variant) {
  const auto build = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  return build / "lib" / "archload" / variant;
}

void require_gpu() {
  if (gpu::kBuilt && archload::gpu_count() > 0) return;
  const char* reason = gpu::kBuilt ? "there is no GPU" : "built without nvcc";
  const char* required = std::getenv("ARCHLOAD_TEST_REQUIRE_GPU");
  if (required != nullptr && std::string(required) == "1") FAIL() << reason;
  GTEST_SKIP() << reason;
}

}  // namespace

const archload::Plugin& Backend::plugin() const {
  static std::map<std::pair<std::string, bool>, archload::Plugin> plugins;
  const std::pair key(variant, on_gpu);
  if (!plugins.contains(key)) {
    // Forcing a variant binds only GPUs, so for the CPU its folder is the whole root.
    archload::Options options;
    options.roots = {on_gpu ? folder_of(variant).parent_path() : folder_of(variant)};
    if (on_gpu) options.variant = variant;
    plugins.emplace(key, archload::open("common_ops", options));
  }
  return plugins.at(key);
}

std::shared_ptr<char> Backend::allocate(size_t bytes) const {
  if (on_gpu) return {static_cast<char*>(gpu::allocate(bytes)), gpu::release};
  if (bytes < size_t{1} << 30) return {static_cast<char*>(std::malloc(bytes)), std::free};
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  return {static_cast<char*>(pages), [bytes](char* memory) { munmap(memory, bytes); }};
}

void Backend::copy(void* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
  if (on_gpu) return gpu::copy(to, from, bytes);
  std::memcpy(to, from, bytes);
}

std::vector<Backend> gpu_backends() {
  std::vector<Backend> backends;
  for (const char* variant : std::vector<const char*>{BUILT_VARIANTS}) {
    backends.push_back({variant, true});
  }
  return backends;
}

std::vector<Backend> all_backends() {
  std::vector<Backend> backends = gpu_backends();
  for (const Backend& backend : gpu_backends()) {
    if (backend.variant != "sm90") backends.push_back({backend.variant, false});
  }
  return backends;
}

void require_backend(const Backend& backend) {
  if (backend.on_gpu) {
    require_gpu();
    if (testing::Test::IsSkipped() || testing::Test::HasFatalFailure()) return;
    const archload::Capability capability = archload::gpu_capability(0);
    if (backend.variant == "sm90" && (capability.major != 9 || capability.minor != 0)) {
      GTEST_SKIP() << "sm90 needs a GPU of capability 9.0";
    }
  }
  backend.plugin().load(backend.device());
  const std::filesystem::path loaded = backend.plugin().report(backend.device()).chosen()->path;
  ASSERT_TRUE(std::filesystem::equivalent(loaded.parent_path(), folder_of(backend.variant)))
      << "loaded " << loaded;
}

std::ostream& operator<<(std::ostream& out, const Backend& backend) {
  return out << backend.variant << (backend.on_gpu ? "_gpu" : "_cpu");
}

}  // namespace ops_test
