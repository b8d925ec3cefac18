// Hands a checked problem to the back end of the call's device.
#pragma once

#include "ops/checks.hpp"
#include "run.hpp"

namespace common_ops {

template <class Problem>
void dispatch(const Context& call, const Problem& problem,
              [[maybe_unused]] Optional<bool> enable_pdl) {
  if (problem.shape.count == 0) return;
#ifdef ARCHLOAD_WITH_CUDA
  if (call.on_gpu()) {
    const auto& device = call.state<gpu::Device>();
    const bool dependent = device.has_hopper_features && enable_pdl.value_or(true);
    return gpu::run(problem, {device, call.stream(), dependent});
  }
#endif
#ifndef ARCHLOAD_NO_CPU
  if (!call.on_gpu()) return cpu::run(problem);
#endif
  archload::fail(ARCHLOAD_OP_FAILED, "this variant has no code for the %s",
                 call.on_gpu() ? "GPU" : "CPU");
}

}  // namespace common_ops
