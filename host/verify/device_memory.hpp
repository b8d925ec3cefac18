// Memory on the CPU, or on a GPU through the driver, as the host links no CUDA runtime.
#pragma once

#include <archload/types.h>

#include <memory>
#include <vector>

namespace archload::host {

// Frees what it gave out when it is destroyed. All of these throw HostError.
class DeviceMemory {
 public:
  // Makes a GPU's primary context current: the one that the plugins' runtimes use.
  explicit DeviceMemory(archload_device device);

  void* allocate(size_t bytes);
  void* upload(const std::vector<unsigned char>& bytes);
  void download(const void* from, std::vector<unsigned char>& bytes) const;
  void synchronise() const;

 private:
  const bool on_gpu_;
  std::vector<std::unique_ptr<void, void (*)(void*)>> blocks_;
};

}  // namespace archload::host
