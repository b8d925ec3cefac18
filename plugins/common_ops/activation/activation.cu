// The gated activations.
#include "activation/problems.hpp"
#include "gpu/elementwise.cuh"

namespace common_ops::gpu {
namespace {

template <Activation kActivation>
struct Gate {
  using QuickLayout = elementwise::PlainLayout;  // the gate and the values are halves of one row
  template <class Tensor>
  struct PerRow {
    explicit PerRow(const ActivationProblem&) {}
  };
  static bool is_quick(const ActivationProblem&) { return true; }

  template <class Layout>
  __device__ Gate(PerRow<typename Layout::Tensor>, Layout, typename Layout::Index) {}
  __device__ void prefetch() const {}
  __device__ void load() {}
  __device__ void store() const {}

  template <class T, int kCount>
  __device__ Pack<T, kCount> apply(Pack<T, kCount> gate, Pack<T, kCount> up) const {
    float out[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) out[i] = activate(gate[i]) * up[i];
    return Pack<T, kCount>::rounded(out);
  }

  static __device__ float activate(float x) {
    if constexpr (kActivation == Activation::kGelu) return x * variant::normal_cdf(x);
    return variant::times_sigmoid(x, kActivation == Activation::kSilu ? x : gelu_tanh_logit(x));
  }
};

}  // namespace

void run(const ActivationProblem& problem, const Launch& launch) {
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    const auto run_gate =
        problem.activation == Activation::kSilu
            ? elementwise::run_typed<T, Gate<Activation::kSilu>, ActivationProblem>
        : problem.activation == Activation::kGelu
            ? elementwise::run_typed<T, Gate<Activation::kGelu>, ActivationProblem>
            : elementwise::run_typed<T, Gate<Activation::kGeluTanh>, ActivationProblem>;
    run_gate(problem, problem.gate, problem.up, problem.out, launch);
  });
}

}  // namespace common_ops::gpu
