// Reverses a vector in place by way of scratch memory, and adds OFFSET. Built from source.
#include <archload/plugin.hpp>

#ifndef OFFSET
#define OFFSET 0
#endif

namespace {

#ifdef ARCHLOAD_WITH_CUDA
__global__ void reverse_kernel(float* values, float* copy, int64_t count) {
  for (int64_t at = threadIdx.x; at < count; at += blockDim.x) copy[at] = values[at];
  __syncthreads();
  for (int64_t at = threadIdx.x; at < count; at += blockDim.x) {
    values[at] = copy[count - 1 - at] + OFFSET;
  }
}
#endif

void reverse(const archload::Context& call, archload::MutableTensor vector) {
  float* values = vector.data<float>();
  auto* copy = static_cast<float*>(call.scratch());
  const int64_t count = vector.numel();
#ifdef ARCHLOAD_WITH_CUDA
  if (call.on_gpu()) return reverse_kernel<<<1, 256, 0, call.stream()>>>(values, copy, count);
#endif
  for (int64_t at = 0; at < count; ++at) copy[at] = values[at];
  for (int64_t at = 0; at < count; ++at) values[at] = copy[count - 1 - at] + OFFSET;
}

uint64_t reverse_scratch(const archload::Context&, archload::MutableTensor vector) {
  return vector.numel() * sizeof(float);
}

ARCHLOAD_OP(reverse, "vector")
ARCHLOAD_SCRATCH(reverse, reverse_scratch)

}  // namespace

ARCHLOAD_PLUGIN(reverse, "1.0")
