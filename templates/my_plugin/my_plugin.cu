// One op, with a CUDA kernel and CPU code. Without nvcc, this file is compiled as C++.
#include <math.h>

#include <archload/plugin.hpp>

namespace {

#ifdef ARCHLOAD_WITH_CUDA
__global__ void swish_kernel(float* out, const float* input, int64_t count, float beta) {
  const int64_t index = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index < count) out[index] = input[index] / (1.0f + expf(-beta * input[index]));
}
#endif

// out = input * sigmoid(beta * input)
void swish([[maybe_unused]] const archload::Context& call, archload::MutableTensor out,
           archload::Tensor input, double beta) {
  out.require_shape_of(input);
  out.require_contiguous();
  input.require_contiguous();
  float* to = out.data<float>();
  const float* from = input.data<float>();
  const int64_t count = input.numel();
  if (count == 0) return;

#ifdef ARCHLOAD_WITH_CUDA
  if (call.on_gpu()) {
    constexpr int kThreads = 256;
    const auto blocks = static_cast<unsigned>((count + kThreads - 1) / kThreads);
    swish_kernel<<<blocks, kThreads, 0, call.stream()>>>(to, from, count, static_cast<float>(beta));
    return;
  }
#endif
  for (int64_t index = 0; index < count; ++index) {
    to[index] = static_cast<float>(from[index] / (1.0 + exp(-beta * from[index])));
  }
}

}  // namespace

ARCHLOAD_PLUGIN(my_plugin, "0.1.0")
ARCHLOAD_OP(swish, "out, input, beta=1.0")
// The inputs and the tolerance with which `archload verify` compares the variants.
ARCHLOAD_EXAMPLE(swish, "out=f32[256,4096], input=f32[256,4096]:-8..8, beta=1.5", 1e-5)
