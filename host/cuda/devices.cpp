#include "cuda/devices.hpp"

#include <atomic>
#include <set>

#include "base/error.hpp"
#include "cuda/driver.hpp"
#include "cuda/nvml.hpp"
#include "cuda/start_errors.hpp"
#include "os/fork_safety.hpp"
#include "os/process.hpp"

namespace archload::host {
namespace {

// The driver API's numbers.
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;

int describe_gpu(int index, Gpu& gpu) {
  int device = 0;
  char name[256] = {};
  int error = call_driver("cuDeviceGet", &device, index);
  if (error == 0) error = call_driver("cuDeviceGetName", +name, int{sizeof name - 1}, device);
  if (error == 0) {
    error = call_driver("cuDeviceGetAttribute", &gpu.capability.major, kCapabilityMajor, device);
  }
  if (error == 0) {
    error = call_driver("cuDeviceGetAttribute", &gpu.capability.minor, kCapabilityMinor, device);
  }
  gpu.name = printable(name);
  return error;
}

Gpus ask_cuda() {
  int count = 0;
  int error = call_driver("cuInit", 0U);
  if (error == 0) error = call_driver("cuDeviceGetCount", &count);
  if (error == 0 && count <= 0) error = kNoDevice;
  Gpus gpus;
  for (int index = 0; error == 0 && index < count; ++index) {
    error = describe_gpu(index, gpus.visible.emplace_back());
  }
  return error == 0 ? gpus : Gpus{.problem = explain_start_error(error), .cuda_error = error};
}

bool cuda_is_initialised() {
  int count = 0;
  return call_driver("cuDeviceGetCount", &count) == 0;
}

// The variable is read each time, as applications set it between an import and their first use.
std::optional<Gpus> ask_without_init() {
  const std::optional<std::string> visible = os::find_environment(kVisibleDevices);
  if (visible == "")
    return Gpus{.problem = explain_start_error(kNoDevice), .cuda_error = kNoDevice};
  std::vector<Gpu> gpus = identical_gpus_from_nvml();
  if (gpus.empty()) return std::nullopt;
  if (visible) {
    std::set<int> listed;
    for (const std::string& entry : split(*visible, ",")) {
      const int index = parse_number(entry).value_or(-1);
      if (index < 0 || index >= std::ssize(gpus) || !listed.insert(index).second)
        return std::nullopt;
    }
    gpus.resize(listed.size());
  }
  return Gpus{.visible = gpus};
}

}  // namespace

Gpus visible_gpus(Ask ask) {
  if (!driver().version) return {.problem = driver().problem};
  static std::atomic<bool> asked_cuda{false};
  if (ask == Ask::kWithoutInitIfCertain && !asked_cuda && !cuda_is_initialised()) {
    if (std::optional<Gpus> gpus = ask_without_init()) return *gpus;
  }
  static os::Lazy<Gpus> from_cuda;
  const Gpus& gpus = from_cuda.get(ask_cuda);
  asked_cuda = true;
  return gpus;
}

Target target_of(archload_device device, Ask ask) {
  if (device.type == ARCHLOAD_DEVICE_CPU) return {};
  const Gpus gpus = visible_gpus(ask);
  if (device.type == ARCHLOAD_DEVICE_ANY) {
    if (gpus.visible.empty()) return {.note = "No GPU can be used: " + gpus.problem};
    device = {ARCHLOAD_DEVICE_CUDA, 0};
  }
  if (gpus.visible.empty()) {
    fail(ARCHLOAD_NO_SUCH_DEVICE, "{} cannot be used: {}", device_text(device), gpus.problem);
  }
  if (device.index < 0 || device.index >= std::ssize(gpus.visible)) {
    fail(ARCHLOAD_NO_SUCH_DEVICE,
         "{} does not exist: CUDA sees {} GPU{}, numbered from 0. Check the number and {}.",
         device_text(device), gpus.visible.size(), gpus.visible.size() == 1 ? "" : "s",
         kVisibleDevices);
  }
  const Gpu& gpu = gpus.visible[static_cast<size_t>(device.index)];
  Target target{.gpu = gpu.capability, .driver = driver().version, .name = gpu.name};
  if (!driver().stubs.empty()) {
    target.note = "Skipped the toolkit's stub driver " + printable(driver().stubs[0]) + ".";
  }
  return target;
}

std::string device_text(archload_device device) {
  return device.type == ARCHLOAD_DEVICE_CPU ? "cpu" : fmt::format("cuda:{}", device.index);
}

std::vector<int> one_of_each_kind(const std::vector<Gpu>& gpus) {
  std::set<Version> seen;
  std::vector<int> numbers;
  for (size_t index = 0; index < gpus.size(); ++index) {
    if (seen.insert(gpus[index].capability).second) numbers.push_back(static_cast<int>(index));
  }
  return numbers;
}

}  // namespace archload::host
