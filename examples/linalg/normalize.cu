// An op with an optional argument, scratch memory and an example with its own generator.
#include <archload/plugin.hpp>

#ifndef LINALG_THREADS
#define LINALG_THREADS 256
#endif

ARCHLOAD_PLUGIN(linalg, "1.0")

namespace {

using archload::Context;
using archload::MutableTensor;
using archload::Optional;
using archload::Tensor;

#ifdef ARCHLOAD_WITH_CUDA
constexpr int kBlocks = 128;

__global__ void add_up(double* sum, const float* input, int64_t count) {
  double part = 0;
  for (int64_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += kBlocks * blockDim.x) {
    part += input[at];
  }
  for (int gap = 16; gap > 0; gap /= 2) part += __shfl_down_sync(~0u, part, gap);
  if (threadIdx.x % 32 == 0) atomicAdd(sum, part);
}

__global__ void rescale(float* out, const float* input, int64_t count, const double* sum,
                        double total) {
  const auto factor = static_cast<float>(total / *sum);
  for (int64_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += kBlocks * blockDim.x) {
    out[at] = input[at] * factor;
  }
}

void normalize_on_gpu(const Context& call, float* out, const float* input, int64_t count,
                      double total) {
  auto* sum = static_cast<double*>(call.scratch());
  archload::check_cuda(cudaMemsetAsync(sum, 0, sizeof *sum, call.stream()), "clearing the sum");
  add_up<<<kBlocks, LINALG_THREADS, 0, call.stream()>>>(sum, input, count);
  rescale<<<kBlocks, LINALG_THREADS, 0, call.stream()>>>(out, input, count, sum, total);
}
#endif

// Scales the input so that it adds up to `total`.
void normalize([[maybe_unused]] const Context& call, MutableTensor out, Tensor input,
               Optional<double> total) {
  out.require_shape_of(input);
  out.require_contiguous();
  input.require_contiguous();
  const double wanted = total.value_or(1);
  ARCHLOAD_REQUIRE(wanted > 0, "'total' must be positive, not %g", wanted);
  float* to = out.data<float>();
  const float* from = input.data<float>();
  const int64_t count = input.numel();
#ifdef ARCHLOAD_WITH_CUDA
  if (call.on_gpu()) return normalize_on_gpu(call, to, from, count, wanted);
#endif
  double sum = 0;
  for (int64_t at = 0; at < count; ++at) sum += from[at];
  for (int64_t at = 0; at < count; ++at) to[at] = static_cast<float>(from[at] * wanted / sum);
}

size_t normalize_scratch(const Context& call, MutableTensor, Tensor, Optional<double>) {
  return call.on_gpu() ? sizeof(double) : 0;
}

// One large value among many small ones, which a sum in float would lose.
void one_outlier(const archload::ExampleArgs& args) {
  args.tensor("input").data<float>()[0] = 1e7f;
}

}  // namespace

ARCHLOAD_OP(normalize, "out, input, total=None")
ARCHLOAD_SCRATCH(normalize, normalize_scratch)
ARCHLOAD_EXAMPLE(normalize, "out=f32[100000], input=f32[100000]:0..1, total=100", 1e-6)
ARCHLOAD_EXAMPLE_WITH(normalize, "out=f32[100000], input=f32[100000]:0..1", 1e-6, one_outlier)
