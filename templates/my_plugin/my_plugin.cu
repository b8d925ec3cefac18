// An op and its gradient, each with a CUDA kernel and CPU code. Without nvcc, this file is compiled
// as C++.
#include <math.h>

#include <archload/plugin.hpp>

namespace {

using archload::Context;
using archload::MutableTensor;
using archload::Tensor;

#ifdef ARCHLOAD_WITH_CUDA
constexpr int kThreads = 256;

unsigned blocks_for(int64_t count) { return static_cast<unsigned>(count / kThreads + 1); }

__global__ void swish_kernel(const float* input, float beta, float* out, int64_t count) {
  const int64_t at = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (at < count) out[at] = input[at] / (1.0f + expf(-beta * input[at]));
}

__global__ void swish_backward_kernel(const float* grad_out, const float* input, float beta,
                                      float* grad_input, int64_t count) {
  const int64_t at = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (at >= count) return;
  const float gate = 1.0f / (1.0f + expf(-beta * input[at]));
  grad_input[at] = grad_out[at] * gate * (1.0f + beta * input[at] * (1.0f - gate));
}
#endif

double sigmoid(double x) { return 1.0 / (1.0 + exp(-x)); }

void swish([[maybe_unused]] const Context& call, Tensor input, double beta, MutableTensor out) {
  const float* x = input.dense<float>();
  float* y = out.dense<float>();
  const int64_t count = input.numel();
#ifdef ARCHLOAD_WITH_CUDA
  if (call.on_gpu()) {
    return swish_kernel<<<blocks_for(count), kThreads, 0, call.stream()>>>(x, beta, y, count);
  }
#endif
  for (int64_t at = 0; at < count; ++at) y[at] = x[at] * sigmoid(beta * x[at]);
}

void swish_backward([[maybe_unused]] const Context& call, Tensor grad_out, Tensor input,
                    double beta, MutableTensor grad_input) {
  grad_out.require_like(input);
  const float* dy = grad_out.dense<float>();
  const float* x = input.dense<float>();
  float* dx = grad_input.dense<float>();
  const int64_t count = input.numel();
#ifdef ARCHLOAD_WITH_CUDA
  if (call.on_gpu()) {
    return swish_backward_kernel<<<blocks_for(count), kThreads, 0, call.stream()>>>(dy, x, beta, dx,
                                                                                    count);
  }
#endif
  for (int64_t at = 0; at < count; ++at) {
    const double gate = sigmoid(beta * x[at]);
    dx[at] = dy[at] * gate * (1 + beta * x[at] * (1 - gate));
  }
}

}  // namespace

ARCHLOAD_PLUGIN(my_plugin, "0.1.0")

ARCHLOAD_OP(swish, "input, beta=1.0, out")
ARCHLOAD_RETURNS(swish, "out = like(input)")
ARCHLOAD_DOC(swish, "input * sigmoid(beta * input), for contiguous float32.")

ARCHLOAD_OP(swish_backward, "grad_out, input, beta, grad_input")
ARCHLOAD_RETURNS(swish_backward, "grad_input = like(input)")
ARCHLOAD_BACKWARD(swish, swish_backward)

// The inputs and the tolerance with which `archload verify` compares the variants.
ARCHLOAD_EXAMPLE(swish, "input=f32[256,4096]:-8..8, beta=1.5", 1e-5)
ARCHLOAD_EXAMPLE(swish_backward, "grad_out=f32[4096], input=f32[4096]:-8..8, beta=1.5", 1e-5)
