#include "cuda/nvml.hpp"

#include "binary/library_facts.hpp"
#include "cuda/catalog.hpp"
#include "cuda/driver.hpp"
#include "os/files.hpp"
#include "os/fork_safety.hpp"
#include "os/links.hpp"
#include "os/loader.hpp"
#include "os/process.hpp"

namespace archload::host {
namespace {

constexpr int kNotSupported = 3;
constexpr int kFunctionNotFound = 13;

class Nvml {
 public:
  explicit Nvml(const std::string& path) : library_(path) {
    library_.keep();
    started_ = call("nvmlInit_v2") == 0;
  }
  ~Nvml() {
    if (started_) call("nvmlShutdown");
  }
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;

  bool started() const { return started_; }

  template <class... Args>
  int call(const char* name, Args... args) const {
    auto* function = library_.function<int(Args...)>(name);
    return function != nullptr ? function(args...) : kFunctionNotFound;
  }

 private:
  os::SharedLibrary library_;
  bool started_ = false;
};

// Only one beside the driver is sure to be its twin. The stub prints a banner, so it is never run.
std::optional<std::string> find_nvml(const std::string& driver_path) {
  Strings paths;
  for (const std::string& name : os::link_chain(driver_path)) {
    paths.push_back(os::join_path(os::parent_path(name), kNvmlSoname));
  }
  if (const std::optional<std::string> loaded = os::loaded_library_path(kNvmlSoname)) {
    paths = {*loaded};
  }
  for (const std::string& path : paths) {
    if (read_library(path, Depth::kLinkage).loadable_here() && !is_stub_library(path) &&
        !is_in_stubs_folder(path)) {
      return path;
    }
  }
  return std::nullopt;
}

// The driver's file is named after its release, as libcuda.so.580.65.06.
bool matches_kernel_module(const Nvml& nvml, const std::string& driver_path) {
  char release[96] = {};
  if (nvml.call("nvmlSystemGetDriverVersion", +release, unsigned{sizeof release - 1}) != 0) {
    return false;
  }
  const Strings names = os::link_chain(driver_path);
  return std::all_of(names.begin(), names.end(), [&](const std::string& name) {
    constexpr std::string_view kStem = "libcuda.so.";
    const std::string file = os::file_name(name);
    const auto named = parse_dotted(file.starts_with(kStem) ? file.substr(kStem.size()) : "");
    return named.empty() || named[0] == 1 || named == parse_dotted(release);
  });
}

std::optional<Gpu> describe_whole_gpu(const Nvml& nvml, unsigned index) {
  void* device = nullptr;
  char name[96] = {};
  Gpu gpu;
  if (nvml.call("nvmlDeviceGetHandleByIndex_v2", index, &device) != 0 ||
      nvml.call("nvmlDeviceGetName", device, +name, unsigned{sizeof name - 1}) != 0 ||
      nvml.call("nvmlDeviceGetCudaComputeCapability", device, &gpu.capability.major,
                &gpu.capability.minor) != 0) {
    return std::nullopt;
  }
  unsigned mig = 0;
  unsigned pending = 0;
  const int result = nvml.call("nvmlDeviceGetMigMode", device, &mig, &pending);
  if (result != kNotSupported && (result != 0 || mig != 0)) return std::nullopt;
  gpu.name = printable(name);
  return gpu;
}

// Under MPS, the server decides which GPUs its clients see.
bool mps_may_be_running() {
  return os::find_environment("CUDA_MPS_PIPE_DIRECTORY") || os::identify("/tmp/nvidia-mps/control");
}

std::vector<Gpu> ask_nvml() {
  const std::optional<Found>& library = driver().library;
  if (!library || driver().is_compat() || mps_may_be_running()) return {};
  const std::optional<std::string> path = find_nvml(library->path);
  if (!path) return {};
  try {
    const Nvml nvml(*path);
    unsigned count = 0;
    if (!nvml.started() || !matches_kernel_module(nvml, library->path) ||
        nvml.call("nvmlDeviceGetCount_v2", &count) != 0) {
      return {};
    }
    std::vector<Gpu> gpus;
    for (unsigned index = 0; index < count; ++index) {
      const std::optional<Gpu> gpu = describe_whole_gpu(nvml, index);
      if (!gpu || (index > 0 && gpu != gpus[0])) return {};
      gpus.push_back(*gpu);
    }
    return gpus;
  } catch (const os::LoaderError&) {
    return {};
  }
}

}  // namespace

std::vector<Gpu> identical_gpus_from_nvml() {
  static os::Lazy<std::vector<Gpu>> gpus;
  return gpus.get(ask_nvml);
}

}  // namespace archload::host
