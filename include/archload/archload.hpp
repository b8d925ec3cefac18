// The host's C++ API, a header over archload.h. Handles are immutable and safe to share.
//
//   auto ops = archload::open("common_ops");
//   auto rmsnorm = ops.op("rmsnorm");
//   rmsnorm.on(stream)(out, x, weight, 1e-6);
#pragma once

#include <archload/archload.h>

#include <archload/report.hpp>
#include <archload/results.hpp>
#include <archload/tensor_view.hpp>
#include <archload/types.hpp>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace archload {

// A plugin to compile on first use, instead of searching for one.
struct Sources {
  std::vector<std::string> files;
  std::vector<std::string> include_dirs;
  std::vector<std::string> flags;
  std::vector<std::string> libraries;
};

// What is left unset comes from the environment.
struct Options {
  std::vector<std::string> roots;          // searched instead of the default root
  bool precise = false;                    // never fast math
  std::optional<bool> strict;              // only the arch tier counts
  std::optional<bool> jit;                 // compile source when no binary fits
  std::string variant;                     // the one folder that GPUs may use
  std::vector<std::string> required_ops;   // a variant that lacks one is passed over
  std::vector<std::string> site_packages;  // where to look for NVIDIA's pip packages
  Sources sources;
};

// An op as its plugin declares it.
struct OpInfo {
  std::string name;
  std::string schema;
};

// An op with a stream, a device or scratch memory. Valid while its Op or Plugin lives.
class Call {
 public:
  explicit Call(const archload_op* op) : op_(op) { options_.size = sizeof options_; }

  // The same call on a cudaStream_t. Without this, it runs on the default stream.
  Call on(void* stream) const {
    Call call = *this;
    call.options_.stream = stream;
    return call;
  }

  // The same call on a device, for an op without tensors or with tensors on several devices.
  Call on(Device device) const {
    Call call = *this;
    call.options_.device = device;
    return call;
  }

  // For an op that needs scratch memory, which must be on its device.
  Call with_scratch(void* memory, uint64_t bytes) const {
    Call call = *this;
    call.options_.scratch = memory;
    call.options_.scratch_bytes = bytes;
    return call;
  }

  template <class... Args>
  void operator()(const Args&... args) const {
    throw_if_failed(try_call(args...));
  }

  // Returns a status instead of throwing; Error::last has the rest.
  template <class... Args>
  [[nodiscard]] archload_status try_call(const Args&... args) const noexcept {
    return detail::with_values(
        [this](const archload_value* values, size_t count) {
          return archload_call(op_, values, count, &options_);
        },
        detail::Passed<Args>(args)...);
  }

  // A function that calls the op, allocates the outputs that are left out, and gives Results:
  // knn.returning(allocator)(points, queries, 8). On the CPU no allocator is needed.
  auto returning(Allocator allocator = {}) const {
    return [call = *this, allocator = std::move(allocator)](const auto&... args) {
      return call.results(allocator, args...);
    };
  }

  // How much scratch memory a call with these arguments needs.
  template <class... Args>
  uint64_t scratch_bytes(const Args&... args) const {
    uint64_t bytes = 0;
    throw_if_failed(detail::with_values(
        [&](const archload_value* values, size_t count) {
          return archload_scratch_bytes(op_, values, count, &options_, &bytes);
        },
        detail::Passed<Args>(args)...));
    return bytes;
  }

  // For the C API.
  const archload_op* handle() const { return op_; }

 private:
  template <class... Args>
  Results results(const Allocator& allocator, const Args&... args) const {
    return detail::with_values(
        [&](const archload_value* values, size_t count) {
          return Results(op_, values, count, options_, allocator);
        },
        detail::Passed<Args>(args)...);
  }

  const archload_op* op_;
  archload_call_options options_{};
};

// An op by name. The device of each call picks the variant. Keeps its plugin open.
class Op : public Call {
 public:
  Op(std::shared_ptr<archload_plugin> plugin, const archload_op* op)
      : Call(op), plugin_(std::move(plugin)) {}

 private:
  std::shared_ptr<archload_plugin> plugin_;
};

// A named set of ops, from `open`. `Device{}` stands for GPU 0, or the CPU if there is none.
class Plugin {
 public:
  // Takes ownership.
  explicit Plugin(archload_plugin* handle) : handle_(handle, archload_close) {}

  // Runs no plugin code and builds nothing; source that can be built counts.
  bool available(Device device) const {
    int32_t result = 0;
    throw_if_failed(archload_available(handle(), device, &result));
    return result != 0;
  }

  // What happened when the device's variant was loaded or, before that, what would happen.
  Report report(Device device) const {
    archload_report* report = nullptr;
    throw_if_failed(archload_get_report(handle(), device, &report));
    return Report(report);
  }

  // The report for a simulated target, such as ("sm120", "12.8") or ("cpu").
  Report explain(const std::string& gpu, const std::string& driver = {}) const {
    archload_report* report = nullptr;
    throw_if_failed(archload_explain(handle(), gpu.c_str(),
                                     driver.empty() ? nullptr : driver.c_str(), &report));
    return Report(report);
  }

  // An optional warm-up, as before graph capture.
  void load(Device device) const { throw_if_failed(try_load(device)); }

  // As `load`, but returns a status instead of throwing.
  [[nodiscard]] archload_status try_load(Device device) const noexcept {
    return archload_load(handle(), device);
  }

  // The ops that serve a device, loading its variant; with no device, those of every variant.
  std::vector<OpInfo> ops(Device device = {}) const {
    const archload_op_info* const* next = nullptr;
    throw_if_failed(archload_list_ops(handle(), device, &next));
    std::vector<OpInfo> all;
    for (; *next != nullptr; ++next) all.push_back({(*next)->name, (*next)->schema});
    return all;
  }

  // Nothing is loaded, so a wrong name fails when it is called.
  Op op(const std::string& name) const {
    const archload_op* op = nullptr;
    throw_if_failed(archload_get_op(handle(), name.c_str(), &op));
    return {handle_, op};
  }

  // For compiled PyTorch graphs that call this plugin as torch.ops.NAMESPACE.
  void register_in_pytorch(const std::string& name_space) const {
    throw_if_failed(archload_register_in_pytorch(handle(), name_space.c_str()));
  }

  // For the C API.
  const archload_plugin* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<archload_plugin> handle_;
};

namespace detail {

inline const char* c_string(const std::string& text) {
  if (text.find('\0') != std::string::npos) {
    throw Error(ARCHLOAD_INVALID_ARGUMENT, "a name or path holds a NUL character");
  }
  return text.c_str();
}

inline std::vector<const char*> c_strings(const std::vector<std::string>& texts) {
  std::vector<const char*> list;
  list.reserve(texts.size() + 1);
  for (const std::string& text : texts) list.push_back(c_string(text));
  list.push_back(nullptr);
  return list;
}

inline int32_t c_switch(std::optional<bool> value) {
  if (!value) return ARCHLOAD_FROM_ENVIRONMENT;
  return *value ? ARCHLOAD_ON : ARCHLOAD_OFF;
}

inline std::string take_string(char* text) {
  const std::unique_ptr<char, void (*)(char*)> owner(text, archload_free);
  return text;
}

template <class Use>
auto with_c_options(const Options& options, Use use) {
  const auto files = detail::c_strings(options.sources.files);
  const auto include_dirs = detail::c_strings(options.sources.include_dirs);
  const auto flags = detail::c_strings(options.sources.flags);
  const auto libraries = detail::c_strings(options.sources.libraries);
  const archload_sources sources{sizeof sources, files.data(), include_dirs.data(), flags.data(),
                                 libraries.data()};
  const auto roots = detail::c_strings(options.roots);
  const auto required_ops = detail::c_strings(options.required_ops);
  const auto site_packages = detail::c_strings(options.site_packages);
  const archload_options raw{sizeof raw,
                             options.precise ? ARCHLOAD_ON : ARCHLOAD_FROM_ENVIRONMENT,
                             detail::c_switch(options.strict),
                             detail::c_switch(options.jit),
                             detail::c_string(options.variant),
                             roots.data(),
                             required_ops.data(),
                             site_packages.data(),
                             &sources};
  return use(&raw);
}

}  // namespace detail

// Touches neither the disk nor the driver.
inline Plugin open(const std::string& name, const Options& options = {}) {
  archload_plugin* handle = nullptr;
  throw_if_failed(detail::with_c_options(options, [&](const archload_options* raw) {
    return archload_open(detail::c_string(name), raw, &handle);
  }));
  return Plugin(handle);
}

// The path of the plain library under `root` that a device should get. See archload_find_variant.
inline std::string find_variant(const std::string& name, const std::string& root,
                                Device device = {}, const std::string& cuda = {},
                                Options options = {}) {
  options.roots.insert(options.roots.begin(), root);
  return detail::with_c_options(options, [&](const archload_options* raw) {
    char* path = nullptr;
    throw_if_failed(archload_find_variant(detail::c_string(name), raw, device,
                                          cuda.empty() ? nullptr : detail::c_string(cuda), &path));
    return detail::take_string(path);
  });
}

// The names of the plugins that can be opened with these options. Runs none of their code.
inline std::vector<std::string> list_plugins(const Options& options = {}) {
  char** names = nullptr;
  throw_if_failed(detail::with_c_options(
      options, [&](const archload_options* raw) { return archload_list_plugins(raw, &names); }));
  const std::unique_ptr<char*, void (*)(char**)> owner(names, archload_free_list);
  std::vector<std::string> all;
  for (; *names != nullptr; ++names) all.emplace_back(*names);
  return all;
}

// The number of GPUs that CUDA would show; 0 without a working driver.
inline int gpu_count() {
  int32_t count = 0;
  throw_if_failed(archload_gpu_count(&count));
  return count;
}

// A GPU's compute capability, such as 9 and 0.
struct Capability {
  int32_t major = 0;
  int32_t minor = 0;
};

// `index` is CUDA's number for the GPU.
inline Capability gpu_capability(int index) {
  Capability capability;
  throw_if_failed(archload_gpu_capability(index, &capability.major, &capability.minor));
  return capability;
}

// Which copy of a CUDA library is wanted.
struct FindOptions {
  int cuda_major = 0;  // 0: the newest that the driver can run
  std::vector<std::string> site_packages;
  bool load = false;  // also load it, with what it needs
};

// Where a CUDA library is, and which step of the search found it.
struct CudaLibrary {
  std::string path;
  std::string found_via;
};

// Finds a CUDA library by short name ("cudart", "nvrtc", "driver") or exact soname.
inline std::optional<CudaLibrary> find_cuda_library(const std::string& name,
                                                    const FindOptions& options = {}) {
  const auto site_packages = detail::c_strings(options.site_packages);
  const archload_find_options raw{sizeof raw, options.cuda_major, site_packages.data(),
                                  options.load ? 1 : 0};
  char* path = nullptr;
  char* found_via = nullptr;
  const archload_status status =
      archload_find_cuda_library(detail::c_string(name), &raw, &path, &found_via);
  if (status == ARCHLOAD_NOT_FOUND) return std::nullopt;
  throw_if_failed(status);
  return CudaLibrary{detail::take_string(path), detail::take_string(found_via)};
}

// What any library holds, as the JSON of `archload inspect`. Runs none of its code.
inline std::string inspect(const std::string& path) {
  char* json = nullptr;
  throw_if_failed(archload_inspect(detail::c_string(path), &json));
  return detail::take_string(json);
}

}  // namespace archload
