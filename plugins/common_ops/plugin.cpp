#include <strings.h>

#include <archload/plugin.hpp>
#include <cstdlib>
#include <initializer_list>

#include "base/devices.hpp"

ARCHLOAD_PLUGIN(common_ops, COMMON_OPS_VERSION)

#ifdef ARCHLOAD_WITH_CUDA
namespace common_ops {
namespace {

bool is_switched_on(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr) return false;
  for (const char* off : {"", "0", "false", "no", "off"}) {
    if (strcasecmp(value, off) == 0) return false;
  }
  return true;
}

gpu::Device* describe_device(const archload::Context& call) {
  if (!call.on_gpu()) return nullptr;
  auto* device = new gpu::Device;
  if (const char* complaint = gpu::describe(*device)) {
    delete device;
    archload::fail(ARCHLOAD_OP_FAILED, "CUDA failed to describe the device: %s", complaint);
  }
  device->allows_dependent_launch =
      device->has_hopper_features && !is_switched_on("ARCHLOAD_DISABLE_PDL");
  return device;
}

ARCHLOAD_INIT(describe_device)

}  // namespace
}  // namespace common_ops
#endif
