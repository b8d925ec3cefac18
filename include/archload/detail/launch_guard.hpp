// Stops an op that has only kernels from launching them on CPU tensors, which would ruin the
// process's CUDA context. archload_add_plugin compiles this once into each variant that serves the
// CPU, and has the linker send the runtime's functions here with --wrap.
#pragma once

#include <cuda_runtime_api.h>

#include <archload/detail/cpu_call.hpp>

namespace archload::detail {

template <class Test>
bool any_tensor(const archload_value* values, int64_t count, Test test) {
  for (const archload_value* value = values; value != values + count; ++value) {
    if (value->tag == ARCHLOAD_VALUE_TENSOR && test(value->as.tensor->data)) return true;
    if (value->tag == ARCHLOAD_VALUE_TENSOR_LIST &&
        any_tensor(static_cast<const archload_value*>(value->as.list->items), value->as.list->count,
                   test)) {
      return true;
    }
  }
  return false;
}

// Pinned memory is within a kernel's reach.
inline bool is_out_of_reach(const void* data) {
  if (data == nullptr) return false;
  cudaPointerAttributes attributes{};
  if (cudaPointerGetAttributes(&attributes, data) == cudaSuccess) {
    return attributes.type == cudaMemoryTypeUnregistered;
  }
  cudaGetLastError();
  return true;
}

inline bool refuse_launch() {
  CpuCall* call = CpuCall::current;
  if (call == nullptr || call->copied_a_tensor) return false;
  call->launch_was_refused |=
      any_tensor(call->frame->args, call->frame->arg_count, is_out_of_reach);
  return call->launch_was_refused;
}

inline void note_copy(const void* to, const void* from, cudaMemcpyKind kind) {
  CpuCall* call = CpuCall::current;
  if (call == nullptr || kind == cudaMemcpyDeviceToDevice || kind == cudaMemcpyDefault) return;
  const void* on_cpu = kind == cudaMemcpyHostToDevice ? from : to;
  call->copied_a_tensor |= any_tensor(call->frame->args, call->frame->arg_count,
                                      [&](const void* data) { return data == on_cpu; });
}

}  // namespace archload::detail

// NOLINTBEGIN(bugprone-reserved-identifier,misc-definitions-in-headers): the linker's names
#define ARCHLOAD_WRAP_(function, parameters, body)     \
  extern "C" cudaError_t __real_##function parameters; \
  extern "C" cudaError_t __wrap_##function parameters { body; }

#define ARCHLOAD_WRAP_LAUNCH_(function, parameters, arguments)                    \
  ARCHLOAD_WRAP_(function, parameters,                                            \
                 return archload::detail::refuse_launch() ? cudaErrorNotPermitted \
                                                          : __real_##function arguments)

// What <<<...>>> calls first. It launches nothing unless this returns 0.
ARCHLOAD_WRAP_LAUNCH_(__cudaPushCallConfiguration,
                      (dim3 grid, dim3 block, size_t shared, cudaStream_t stream),
                      (grid, block, shared, stream))
ARCHLOAD_WRAP_LAUNCH_(cudaLaunchKernel,
                      (const void* kernel, dim3 grid, dim3 block, void** args, size_t shared,
                       cudaStream_t stream),
                      (kernel, grid, block, args, shared, stream))
ARCHLOAD_WRAP_LAUNCH_(cudaLaunchCooperativeKernel,
                      (const void* kernel, dim3 grid, dim3 block, void** args, size_t shared,
                       cudaStream_t stream),
                      (kernel, grid, block, args, shared, stream))
ARCHLOAD_WRAP_LAUNCH_(cudaLaunchKernelExC,
                      (const cudaLaunchConfig_t* config, const void* kernel, void** args),
                      (config, kernel, args))

ARCHLOAD_WRAP_(cudaMemcpy, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind),
               archload::detail::note_copy(to, from, kind);
               return __real_cudaMemcpy(to, from, bytes, kind))
ARCHLOAD_WRAP_(cudaMemcpyAsync,
               (void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream),
               archload::detail::note_copy(to, from, kind);
               return __real_cudaMemcpyAsync(to, from, bytes, kind, stream))
// NOLINTEND(bugprone-reserved-identifier,misc-definitions-in-headers)
