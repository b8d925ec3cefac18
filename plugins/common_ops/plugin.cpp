#include <archload/plugin.hpp>

#include "run.hpp"

ARCHLOAD_PLUGIN(common_ops, COMMON_OPS_VERSION)

#ifdef ARCHLOAD_WITH_CUDA
namespace common_ops {
namespace {

gpu::Device* describe_device(const archload::Context& call) {
  if (!call.on_gpu()) return nullptr;
  gpu::Device device;
  if (const char* complaint = gpu::prepare(device)) {
    archload::fail(ARCHLOAD_OP_FAILED, "CUDA failed while preparing the kernels: %s", complaint);
  }
  return new gpu::Device(device);
}

ARCHLOAD_INIT(describe_device)

}  // namespace
}  // namespace common_ops
#endif
