#include "load/device_slots.hpp"

#include <utility>

namespace archload::host {

std::string foreign_device_text(archload_device device) {
  // DLPack's numbers. Under ROCm, PyTorch calls its tensors "cuda", so the maker matters.
  constexpr std::pair<int, const char*> kKinds[] = {
      {4, "an OpenCL device"},      {7, "a Vulkan device"},
      {8, "Apple's Metal"},         {10, "an AMD GPU under ROCm"},
      {11, "ROCm's pinned memory"}, {14, "an Intel GPU under oneAPI"},
      {15, "a WebGPU device"},      {16, "a Hexagon DSP"},
      {17, "a Maia accelerator"},   {18, "a Trainium accelerator"}};
  for (const auto& [type, words] : kKinds) {
    if (type == device.type) return fmt::format("{} (device type {})", words, type);
  }
  return fmt::format("device type {}", device.type);
}

}  // namespace archload::host
