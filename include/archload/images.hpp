// Kernels that arrive compiled, as cubins or PTX from any compiler. For Linux, with GCC or Clang.
//
//   ARCHLOAD_IMAGES(images, "kernels.fatbin")
//   static archload::Kernel scale_kernel(images, "scale");
//   ...
//   scale_kernel.launch(call, {blocks, 256}, out.data<float>(), input.data<float>(), count);
#pragma once

#include <archload/detail/driver.hpp>
#include <archload/plugin.hpp>
#include <atomic>

// Puts a fatbin in the plugin, where the host sees which GPUs it serves, as the `Images` called
// `name`. The file is looked for in the include folders. Use it outside any function.
#define ARCHLOAD_IMAGES(name, file)                                                \
  __asm__(".pushsection .nv_fatbin, \"a\"\n.balign 8\n1: .incbin \"" file          \
          "\"\n.popsection\n"                                                      \
          ".pushsection .nvFatBinSegment, \"aw\"\n.balign 8\n"                     \
          ".globl archload_wrapper_" #name "\n.hidden archload_wrapper_" #name     \
          "\narchload_wrapper_" #name                                              \
          ": .long 0x466243b1, 1\n.quad 1b, 0\n"                                   \
          ".popsection");                                                          \
  extern "C" ARCHLOAD_HIDDEN_ ::archload::detail::Wrapper archload_wrapper_##name; \
  static ::archload::Images name(archload_wrapper_##name);

namespace archload {
namespace detail {

// As nvcc writes it. In a split library, it is pointed at the fatbin when the library is loaded.
struct Wrapper {
  uint32_t magic;
  uint32_t version;
  const void* fatbin;
  const void* unused;
};

}  // namespace detail

// A size along x, y and z. One number will do.
struct Dims {
  constexpr Dims(int64_t x = 1, int64_t y = 1, int64_t z = 1) : sizes{x, y, z} {}

  // Whether a size is 0.
  constexpr bool has_none() const { return sizes[0] == 0 || sizes[1] == 0 || sizes[2] == 0; }

  int64_t sizes[3];
};

// How a kernel is launched.
struct Launch {
  Dims grid;                 // in blocks; nothing is launched for an empty one
  Dims block;                // in threads
  int64_t shared_bytes = 0;  // dynamic shared memory, up to all that the GPU allows
  Dims cluster = 0;          // in blocks, from 9.0 on; 0 for none
  bool dependent = false;    // may start before the stream's previous kernel ends, from 9.0 on
  bool cooperative = false;  // all blocks run at once, so that they can wait for each other
};

// The same kernels, compiled for any number of GPUs. The driver gets them at the first launch.
class Images {
 public:
  constexpr explicit Images(const detail::Wrapper& wrapper) : wrapper_(&wrapper) {}

 private:
  friend class Kernel;

  // A library serves every device and context. Threads that race here load one each.
  void* library(const detail::Driver& driver, const char* kernel) {
    void* loaded = library_.load(std::memory_order_acquire);
    if (loaded != nullptr) return loaded;
    driver.check(
        driver.load_library(&loaded, wrapper_->fatbin, nullptr, nullptr, 0, nullptr, nullptr, 0),
        "loading the images of ", kernel);
    library_.store(loaded, std::memory_order_release);
    return loaded;
  }

  const detail::Wrapper* wrapper_;
  std::atomic<void*> library_{nullptr};
};

// A kernel among some images, by its symbol's name. Make it static, so that it is looked up once.
class Kernel {
 public:
  constexpr Kernel(Images& images, const char* name) : images_(&images), name_(name) {}

  // On the call's device and stream. Each argument has the size of the kernel's parameter, which
  // is checked where the driver can tell it.
  template <class... Args>
  void launch(const Context& call, const Launch& how, Args... args) {
    static constexpr size_t kSizes[] = {sizeof(Args)..., 0};
    void* addresses[] = {static_cast<void*>(&args)..., nullptr};
    launch_by_addresses(call, how, addresses, kSizes);
  }

  // The same, with the address of each argument. `sizes` is null, or static and ends with 0.
  void launch_by_addresses(const Context& call, const Launch& how, void** addresses,
                           const size_t* sizes = nullptr) {
    const detail::ContextGuard guard(call);
    if (how.grid.has_none()) return;
    detail::LaunchAttribute attributes[4];
    const detail::LaunchConfig config = configure(call, how, attributes);
    void* const kernel = find(guard.driver);
    if (sizes != nullptr && sizes != checked_sizes_.load(std::memory_order_relaxed)) {
      check_sizes(guard.driver, kernel, sizes);
    }
    if (how.shared_bytes > 0 || !how.cluster.has_none()) {
      lift_limits(guard.driver, kernel, call.device().index, how);
    }
    guard.driver.check(guard.driver.launch(&config, kernel, addresses, nullptr), "launching ",
                       name_);
  }

 private:
  void* find(const detail::Driver& driver) {
    void* kernel = kernel_.load(std::memory_order_acquire);
    if (kernel != nullptr) return kernel;
    driver.check(driver.get_kernel(&kernel, images_->library(driver, name_), name_),
                 "looking for the kernel ", name_);
    // Limits are lifted for one handle, so all threads must agree on it.
    void* first = nullptr;
    return kernel_.compare_exchange_strong(first, kernel) ? kernel : first;
  }

  unsigned narrow(int64_t value, const char* what) const {
    ARCHLOAD_REQUIRE(value >= 0 && value <= INT32_MAX, "%s cannot be launched with %lld for its %s",
                     name_, static_cast<long long>(value), what);
    return static_cast<unsigned>(value);
  }

  detail::LaunchConfig configure(const Context& call, const Launch& how,
                                 detail::LaunchAttribute* attributes) const {
    constexpr int kCooperative = 2, kCluster = 4, kClusterPolicy = 5, kDependent = 6;
    constexpr unsigned kSpread = 1;
    detail::LaunchConfig config{
        {}, {}, narrow(how.shared_bytes, "shared memory"), call.stream(), attributes, 0};
    unsigned cluster[3];
    for (int axis = 0; axis < 3; ++axis) {
      config.grid[axis] = narrow(how.grid.sizes[axis], "grid");
      config.block[axis] = narrow(how.block.sizes[axis], "block");
      cluster[axis] = narrow(how.cluster.sizes[axis], "cluster");
    }
    unsigned& count = config.attribute_count;
    if (how.dependent) attributes[count++] = {kDependent, {1}};
    if (how.cooperative) attributes[count++] = {kCooperative, {1}};
    if (!how.cluster.has_none()) {
      attributes[count++] = {kCluster, {cluster[0], cluster[1], cluster[2]}};
      attributes[count++] = {kClusterPolicy, {kSpread}};
    }
    return config;
  }

  void check_sizes(const detail::Driver& driver, void* kernel, const size_t* sizes) {
    constexpr int kPastTheLast = 1;
    for (size_t index = 0; driver.get_parameter != nullptr; ++index) {
      size_t offset = 0;
      size_t size = 0;
      const int error = driver.get_parameter(kernel, index, &offset, &size);
      if (error != kPastTheLast) driver.check(error, "asking for the parameters of ", name_);
      if (size != sizes[index]) {
        fail(ARCHLOAD_OP_FAILED, "%s takes %zu bytes as its argument %zu, and was given %zu", name_,
             size, index + 1, sizes[index]);
      }
      if (size == 0) break;
    }
    checked_sizes_.store(sizes, std::memory_order_relaxed);
  }

  // Unless told otherwise, the driver allows 48 kB of shared memory, and clusters of 8.
  void lift_limits(const detail::Driver& driver, void* kernel, int index, const Launch& how) {
    constexpr int kStaticBytes = 1, kMostDynamicBytes = 8, kLargeClusters = 14;
    constexpr int kMajor = 75, kMostBytesOfDevice = 97, kPreferShared = 1;
    const uint64_t bit = index < 64 ? uint64_t{1} << index : 0;
    if ((lifted_.load(std::memory_order_acquire) & bit) != 0) return;
    const auto check = [&](int error) { driver.check(error, "preparing ", name_); };
    const int device = driver.device(index);
    int static_bytes = 0;
    check(driver.get_kernel_attribute(&static_bytes, kStaticBytes, kernel, device));
    const int most = driver.device_attribute(kMostBytesOfDevice, index) - static_bytes;
    if (how.shared_bytes > most) {
      fail(ARCHLOAD_OP_FAILED, "%s needs %lld bytes of shared memory, and this GPU allows %d",
           name_, static_cast<long long>(how.shared_bytes), most);
    }
    check(driver.set_kernel_attribute(kMostDynamicBytes, most, kernel, device));
    if (how.shared_bytes > 48 * 1024) check(driver.set_cache_config(kernel, kPreferShared, device));
    if (driver.device_attribute(kMajor, index) >= 9) {
      check(driver.set_kernel_attribute(kLargeClusters, 1, kernel, device));
    }
    lifted_.fetch_or(bit, std::memory_order_release);
  }

  Images* images_;
  const char* name_;
  std::atomic<void*> kernel_{nullptr};
  std::atomic<const size_t*> checked_sizes_{nullptr};
  std::atomic<uint64_t> lifted_{0};  // a bit for each device
};

}  // namespace archload
