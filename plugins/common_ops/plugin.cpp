#include <archload/plugin.hpp>

#include "run.hpp"

ARCHLOAD_PLUGIN(common_ops, COMMON_OPS_VERSION)

#ifdef ARCHLOAD_WITH_CUDA
namespace common_ops {
namespace {

gpu::Device* describe_device(const archload::Context& call) {
  if (!call.on_gpu()) return nullptr;
  auto* device = new gpu::Device;
  if (const char* complaint = gpu::describe(*device)) {
    delete device;
    archload::fail(ARCHLOAD_OP_FAILED, "CUDA failed to describe the device: %s", complaint);
  }
  return device;
}

ARCHLOAD_INIT(describe_device)

}  // namespace
}  // namespace common_ops
#endif
