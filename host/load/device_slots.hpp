// Devices as indices into small fixed tables, which calls can read without a lock.
#pragma once

#include <archload/types.h>

#include <cstddef>
#include <string>

#include "base/error.hpp"

namespace archload::host {

inline constexpr size_t kDeviceSlots = 129;

// "a ROCm device, from AMD (device type 10)"
std::string foreign_device_text(archload_device device);

// Pinned memory counts as the CPU's, and managed memory as its GPU's.
inline archload_device canonical_device(archload_device device) {
  switch (device.type) {
    case ARCHLOAD_DEVICE_CUDA:
    case ARCHLOAD_DEVICE_CUDA_MANAGED:
      return {ARCHLOAD_DEVICE_CUDA, device.index};
    case ARCHLOAD_DEVICE_CPU:
    case ARCHLOAD_DEVICE_CUDA_PINNED:
      return {ARCHLOAD_DEVICE_CPU, 0};
    case ARCHLOAD_DEVICE_ANY:
      return {ARCHLOAD_DEVICE_ANY, 0};
    default:
      fail(ARCHLOAD_INVALID_ARGUMENT, "{} is neither the CPU nor CUDA",
           foreign_device_text(device));
  }
}

inline bool is_served(archload_device device) {
  return device.type == ARCHLOAD_DEVICE_CPU || device.type == ARCHLOAD_DEVICE_CUDA ||
         device.type == ARCHLOAD_DEVICE_CUDA_PINNED || device.type == ARCHLOAD_DEVICE_CUDA_MANAGED;
}

// kDeviceSlots or more if it has no slot. Only canonical devices have one.
inline size_t slot_of(archload_device device) {
  if (device.type == ARCHLOAD_DEVICE_CUDA) return size_t{static_cast<uint32_t>(device.index)} + 1;
  return device.type == ARCHLOAD_DEVICE_CPU && device.index == 0 ? 0 : kDeviceSlots;
}

}  // namespace archload::host
