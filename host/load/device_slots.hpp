// Devices as indices into small fixed tables, which calls can read without a lock.
#pragma once

#include <archload/types.h>

#include <cstddef>

#include "base/error.hpp"

namespace archload::host {

inline constexpr size_t kDeviceSlots = 129;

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
      fail(ARCHLOAD_INVALID_ARGUMENT, "device type {} is neither the CPU nor CUDA", device.type);
  }
}

// kDeviceSlots or more if it has no slot. Only canonical devices have one.
inline size_t slot_of(archload_device device) {
  if (device.type == ARCHLOAD_DEVICE_CUDA) return size_t{static_cast<uint32_t>(device.index)} + 1;
  return device.type == ARCHLOAD_DEVICE_CPU && device.index == 0 ? 0 : kDeviceSlots;
}

}  // namespace archload::host
