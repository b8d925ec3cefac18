// Hands a checked problem to the back end of the call's device.
#pragma once

#include "base/checks.hpp"
#include "base/devices.hpp"

namespace common_ops {

template <class Problem>
void dispatch(const Context& call, const Problem& problem,
              [[maybe_unused]] Optional<bool> enable_pdl,
              [[maybe_unused]] bool constant_weights = false) {
  if (problem.shape.count == 0) return;
#ifdef ARCHLOAD_WITH_CUDA
  if (call.on_gpu()) {
    const auto& device = call.state<gpu::Device>();
    const bool dependent = device.allows_dependent_launch && enable_pdl.value_or(true);
    return run(problem, gpu::Launch{device, call.stream(), dependent, constant_weights});
  }
#endif
#ifndef ARCHLOAD_NO_CPU
  if (!call.on_gpu()) return run(problem, cpu::ThisThread{});
#endif
  archload::fail(ARCHLOAD_OP_FAILED, "this variant has no code for the %s",
                 call.on_gpu() ? "GPU" : "CPU");
}

}  // namespace common_ops
