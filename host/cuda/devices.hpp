// The GPUs of this machine, numbered as CUDA numbers them.
#pragma once

#include <archload/types.h>

#include <string>
#include <vector>

#include "base/target.hpp"

namespace archload::host {

struct Gpu {
  std::string name;
  Version capability;

  bool operator==(const Gpu&) const = default;
};

struct Gpus {
  std::vector<Gpu> visible{};
  std::string problem{};  // why there are none, and the remedy
  int cuda_error = 0;
};

enum class Ask {
  kCuda,
  // NVML where its answer cannot differ from CUDA's: a process that forks after cuInit has
  // children that cannot use CUDA.
  kWithoutInitIfCertain,
};

Gpus visible_gpus(Ask ask);

// The number of the first GPU of each capability.
std::vector<int> one_of_each_kind(const std::vector<Gpu>& gpus);

// ARCHLOAD_DEVICE_ANY is GPU 0 if there is one, else the CPU. Throws ARCHLOAD_NO_SUCH_DEVICE.
Target target_of(archload_device device, Ask ask);

// "cpu" or "cuda:0"
std::string device_text(archload_device device);

}  // namespace archload::host
