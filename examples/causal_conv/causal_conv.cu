// A depthwise causal convolution with dropout, for training. The declarations at the end are all
// that PyTorch needs: there is no Python wrapper.
#include <archload/plugin.hpp>

#include "kernels.cuh"

namespace {

using namespace archload;

// `x` is [batch, channels, length], and `weight` is [channels, taps].
template <class T>
Problem<T> problem_of(Tensor x, Tensor weight, double p, Tensor seed) {
  x.require_ndim(3);
  weight.require_shape({x.size(1), kAnySize});
  ARCHLOAD_REQUIRE(p >= 0 && p < 1, "'p' must be at least 0 and less than 1, not %g", p);
  return {{x.data<T>(), x}, weight.dense<Wide<T>>(), x.size(0),   x.size(1), x.size(2),
          weight.size(1),   static_cast<float>(p),   Random(seed)};
}

void causal_conv(const Context& call, Tensor x, Tensor weight, double p, Tensor seed,
                 MutableTensor out) {
  dispatch_dtype<float, double, Half, BFloat>(x, [&](auto zero) {
    using T = decltype(zero);
    for_each(call, x.numel(), Forward<T>{problem_of<T>(x, weight, p, seed), {out.data<T>(), out}});
  });
}

void causal_conv_backward(const Context& call, Tensor grad_out, Tensor x, Tensor weight, double p,
                          Tensor seed, MutableTensor grad_x, MutableTensor grad_weight) {
  grad_out.require_like(x);
  dispatch_dtype<float, double, Half, BFloat>(x, [&](auto zero) {
    using T = decltype(zero);
    const Problem<T> problem = problem_of<T>(x, weight, p, seed);
    const Sequences<const T> incoming{grad_out.data<T>(), grad_out};
    for_each(call, x.numel(), InputGradient<T>{problem, incoming, {grad_x.data<T>(), grad_x}});
    sum_each(call, weight.numel(), x.size(0) * x.size(2), WeightGradient<T>{problem, incoming},
             grad_weight.dense<Wide<T>>());
  });
}

}  // namespace

ARCHLOAD_PLUGIN(causal_conv, "1.0")

ARCHLOAD_OP(causal_conv, "x, weight, p=0, seed, out")
ARCHLOAD_RETURNS(causal_conv, "out = like(x) strided as x")
ARCHLOAD_RANDOM(causal_conv)
ARCHLOAD_AUTOCAST(causal_conv, "x = autocast, weight = f32")
ARCHLOAD_DOC(causal_conv, "Convolves each channel with its own taps, then drops a share `p`.")
ARCHLOAD_EXAMPLE(causal_conv, "x=f32[2,8,99], weight=f32[8,4], p=0.2, seed=i64[1]:0..999", 1e-6)

ARCHLOAD_OP(causal_conv_backward, "grad_out, x, weight, p, seed, grad_x, grad_weight")
ARCHLOAD_RETURNS(causal_conv_backward, "grad_x = like(x) strided as x, grad_weight = like(weight)")
ARCHLOAD_BACKWARD(causal_conv, causal_conv_backward)
