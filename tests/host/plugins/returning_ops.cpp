// Small CPU ops, one for each way to declare arguments and results. The Python tests use them too.
#include <archload/plugin.hpp>

namespace {

using archload::Context;
using archload::DeferredTensor;
using archload::DType;
using archload::Floats;
using archload::Ints;
using archload::MutableTensor;
using archload::MutableTensors;
using archload::Optional;
using archload::Tensor;
using archload::Tensors;

// out[i] = element(i), for float32 or float64.
template <class Element>
void generate(const MutableTensor& out, Element element) {
  archload::dispatch_dtype<float, double>(out, [&](auto zero) {
    using T = decltype(zero);
    T* to = out.dense<T>();
    for (int64_t at = 0; at < out.numel(); ++at) to[at] = static_cast<T>(element(at));
  });
}

double at(const Tensor& tensor, int64_t index) {
  double value = 0;
  archload::dispatch_dtype<float, double>(
      tensor, [&](auto zero) { value = tensor.dense<decltype(zero)>()[index]; });
  return value;
}

void product(const Context&, Tensor a, Tensor b, double scale, MutableTensor out) {
  b.require_like(a);
  generate(out, [&](int64_t index) { return scale * at(a, index) * at(b, index); });
}

void product_backward(const Context& call, Tensor grad_out, Tensor a, Tensor b, double scale,
                      MutableTensor grad_a, MutableTensor grad_b) {
  product(call, grad_out, b, scale, grad_a);
  product(call, grad_out, a, scale, grad_b);
}

ARCHLOAD_OP(product, "a, b, scale=1, out")
ARCHLOAD_RETURNS(product, "out = like(a)")
ARCHLOAD_DOC(product, "scale * a * b.\n\nElement by element: nothing is broadcast.")
ARCHLOAD_EXAMPLE(product, "a=f32[4,5], b=f32[4,5]", 0)
ARCHLOAD_OP(product_backward, "grad_out, a, b, scale, grad_a, grad_b")
ARCHLOAD_RETURNS(product_backward, "grad_b = like(b), grad_a = like(a)")
ARCHLOAD_BACKWARD(product, product_backward)

// Its backward reads an output, and has no gradient for `bias`.
void shifted_exp(const Context&, Tensor x, Optional<Tensor> bias, MutableTensor out) {
  if (bias) bias->require_like(x);
  generate(out, [&](int64_t index) {
    return __builtin_exp(at(x, index) + (bias ? at(*bias, index) : 0));
  });
}

void shifted_exp_backward(const Context& call, Tensor grad_out, Tensor out, MutableTensor grad_x) {
  product(call, grad_out, out, 1, grad_x);
}

ARCHLOAD_OP(shifted_exp, "x, bias=None, out")
ARCHLOAD_RETURNS(shifted_exp, "out = like(x)")
ARCHLOAD_OP(shifted_exp_backward, "grad_out, out, grad_x")
ARCHLOAD_RETURNS(shifted_exp_backward, "grad_x = like(out)")
ARCHLOAD_BACKWARD(shifted_exp, shifted_exp_backward)

void pair_sums(const Context& call, Tensor x, bool, MutableTensor sums,
               Optional<MutableTensor> total) {
  generate(sums, [&](int64_t pair) { return at(x, 2 * pair) + at(x, 2 * pair + 1); });
  if (!total) return;
  archload::fill_zero(call, *total);
  for (int64_t index = 0; index < x.numel(); ++index) *total->data<double>() += at(x, index);
}

ARCHLOAD_OP(pair_sums, "x, *, with_total=False, sums, total=None")
ARCHLOAD_RETURNS(pair_sums,
                 "sums = x.dtype[*x.shape[:-1], x.shape[-1] / 2], total = f64[] if with_total")

// As an op is that was released with its output first, and returns it now.
void negate(const Context&, MutableTensor out, Tensor x) {
  ARCHLOAD_REQUIRE(out.numel() == x.numel(), "'out' must be as large as 'x'");
  generate(out, [&](int64_t index) { return -at(x, index); });
}

ARCHLOAD_OP(negate, "out, x")
ARCHLOAD_RETURNS(negate, "out = like(x) by default")

void positives(const Context&, Tensor x, int64_t allocations, DeferredTensor places) {
  int64_t count = 0;
  for (int64_t index = 0; index < x.numel(); ++index) count += at(x, index) > 0 ? 1 : 0;
  for (int64_t done = 0; done < allocations; ++done) {
    int64_t* next = places.allocate({count, 1}).dense<int64_t>();
    for (int64_t index = 0; index < x.numel(); ++index) {
      if (at(x, index) > 0) *next++ = index;
    }
  }
}

ARCHLOAD_OP(positives, "x, allocations=1, places")
ARCHLOAD_RETURNS(positives, "places = i64[?, 1]")
ARCHLOAD_EXAMPLE(positives, "x=f32[100]", 0)

void full(const Context&, Tensor, Ints shape, double value, DType dtype, MutableTensor out) {
  ARCHLOAD_REQUIRE(out.ndim() == shape.size() && out.dtype() == dtype, "the host erred");
  generate(out, [&](int64_t) { return value; });
}

ARCHLOAD_OP(full, "beside, shape=[2, 3], value=0, dtype=float32, out")
ARCHLOAD_RETURNS(full, "out = dtype[*shape]")
ARCHLOAD_EXAMPLE(full, "beside=f32[1], shape=[4, 2], value=3, dtype=f64", 0)

void scale_each(const Context&, MutableTensors tensors, Floats factors) {
  ARCHLOAD_REQUIRE(factors.size() == tensors.size(), "'factors' must have one for each tensor");
  int64_t next = 0;
  for (const MutableTensor tensor : tensors) {
    const double factor = factors[next++];
    generate(tensor, [&](int64_t index) { return factor * at(tensor, index); });
  }
}

ARCHLOAD_OP(scale_each, "tensors, factors")
ARCHLOAD_EXAMPLE(scale_each, "tensors=[f32[2,3], f64[4]:0..9], factors=[2, 0.5]", 0)

void stack(const Context&, Tensors parts, MutableTensor out) {
  for (const Tensor part : parts) part.require_like(parts[0]);
  const int64_t each = parts[0].numel();
  generate(out, [&](int64_t index) { return at(parts[index / each], index % each); });
}

ARCHLOAD_OP(stack, "parts, out")
ARCHLOAD_RETURNS(stack, "out = parts[0].dtype[len(parts), *parts[0].shape]")

void arithmetic(const Context& call, Tensor, int64_t, int64_t, MutableTensor out) {
  archload::fill_zero(call, out);
}

ARCHLOAD_OP(arithmetic, "x, a, b, out")
ARCHLOAD_RETURNS(arithmetic,
                 "out = u8[9 + a / b, 9 + a % b, 9 + ceil_div(a, b), max(1, min(a, 2)), "
                 "(x.ndim + 1) * 2 - x.numel]")

int64_t count(const Context&, Tensor x) { return x.numel(); }
bool is_matrix(const Context&, Tensor x) { return x.ndim() == 2; }

double first(const Context&, Tensor x, MutableTensor rest) {
  generate(rest, [&](int64_t index) { return at(x, index + 1); });
  return at(x, 0);
}

ARCHLOAD_OP(count, "x")
ARCHLOAD_EXAMPLE(count, "x=f32[7]", 0)
ARCHLOAD_OP(is_matrix, "x")
ARCHLOAD_OP(first, "x, rest")
ARCHLOAD_RETURNS(first, "rest = x.dtype[x.numel - 1]")

void points(const Context&, Tensor xyz) { xyz.require_shape({archload::kAnySize, 3}); }

void kernel_only(const Context&, MutableTensor out) { *out.data<float>() = 1; }

ARCHLOAD_OP(points, "xyz")
ARCHLOAD_OP(kernel_only, "out")
ARCHLOAD_GPU_ONLY(kernel_only)

}  // namespace

ARCHLOAD_PLUGIN(returning_ops, "1")
