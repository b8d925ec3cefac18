// Small CPU ops for float64 tensors of any strides, one for each thing that training needs.
#include <archload/plugin.hpp>

namespace {

using namespace archload;

// The element that is `index` in row-major order.
double& at(const Tensor& tensor, int64_t index) {
  int64_t offset = 0;
  for (int axis = tensor.ndim() - 1; axis >= 0; --axis) {
    offset += index % tensor.size(axis) * tensor.stride(axis);
    index /= tensor.size(axis);
  }
  return const_cast<double*>(tensor.data<double>())[offset];
}

template <class Element>
void generate(const MutableTensor& out, Element element) {
  for (int64_t index = 0; index < out.numel(); ++index) at(out, index) = element(index);
}

bool has_strides_of(const Tensor& tensor, const Tensor& model) {
  for (int axis = 0; axis < model.ndim(); ++axis) {
    if (model.size(axis) > 1 && tensor.stride(axis) != model.stride(axis)) return false;
  }
  return true;
}

// scale * x * x + bias, with first and second derivatives.
void square(const Context&, Tensor x, Optional<Tensor> bias, double scale, MutableTensor out) {
  if (bias) bias->require_like(x);
  generate(out, [&](int64_t i) { return scale * at(x, i) * at(x, i) + (bias ? at(*bias, i) : 0); });
}

void square_backward(const Context&, Tensor grad_out, Tensor x, double scale, MutableTensor grad_x,
                     MutableTensor grad_bias) {
  ARCHLOAD_REQUIRE(has_strides_of(grad_out, grad_x), "'grad_out' is not in the layout of 'x'");
  generate(grad_x, [&](int64_t i) { return 2 * scale * at(x, i) * at(grad_out, i); });
  generate(grad_bias, [&](int64_t i) { return at(grad_out, i); });
}

void square_twice_backward(const Context&, Tensor grad_grad_x, Optional<Tensor> grad_grad_bias,
                           Tensor grad_out, Tensor x, double scale, MutableTensor grad_grad_out,
                           MutableTensor grad_x) {
  generate(grad_grad_out, [&](int64_t i) {
    return 2 * scale * at(x, i) * at(grad_grad_x, i) +
           (grad_grad_bias ? at(*grad_grad_bias, i) : 0);
  });
  generate(grad_x, [&](int64_t i) { return 2 * scale * at(grad_out, i) * at(grad_grad_x, i); });
}

ARCHLOAD_OP(square, "x, bias=None, scale=1, out")
ARCHLOAD_RETURNS(square, "out = like(x) strided as x")
ARCHLOAD_OP(square_backward, "grad_out, x, scale, grad_x, grad_bias")
ARCHLOAD_RETURNS(square_backward, "grad_x = like(x) strided as x, grad_bias = like(x)")
ARCHLOAD_OP(square_twice_backward,
            "grad_grad_x, grad_grad_bias, grad_out, x, scale, grad_grad_out, grad_x")
ARCHLOAD_RETURNS(square_twice_backward, "grad_grad_out = like(x), grad_x = like(x)")
ARCHLOAD_BACKWARD(square, square_backward)
ARCHLOAD_BACKWARD(square_backward, square_twice_backward)

// Multiplies by every factor.
void times(const Context&, Tensor x, Floats factors, MutableTensor out) {
  double product = 1;
  for (const double factor : factors) product *= factor;
  generate(out, [&](int64_t i) { return product * at(x, i); });
}

void times_backward(const Context& call, Tensor grad_out, Floats factors, MutableTensor grad_x) {
  times(call, grad_out, factors, grad_x);
}

ARCHLOAD_OP(times, "x, factors, out")
ARCHLOAD_RETURNS(times, "out = like(x)")
ARCHLOAD_OP(times_backward, "grad_out, factors, grad_x")
ARCHLOAD_RETURNS(times_backward, "grad_x = like(grad_out)")
ARCHLOAD_BACKWARD(times, times_backward)

// Its gradient is the last stride that the incoming one had.
void show_stride(const Context& call, Tensor, MutableTensor out) { fill_zero(call, out); }

void show_stride_backward(const Context&, Tensor grad_out, MutableTensor grad_x) {
  generate(grad_x, [&](int64_t) { return static_cast<double>(grad_out.stride(-1)); });
}

ARCHLOAD_OP(show_stride, "x, out")
ARCHLOAD_RETURNS(show_stride, "out = like(x) strided as x")
ARCHLOAD_OP(show_stride_backward, "grad_out, grad_x")
ARCHLOAD_RETURNS(show_stride_backward, "grad_x = like(grad_out)")
ARCHLOAD_BACKWARD(show_stride, show_stride_backward)
ARCHLOAD_ANY_STRIDES(show_stride_backward)

// Doubles x, and adds it to a buffer, as a batch norm does with its statistics.
void twice(const Context&, Tensor x, MutableTensor total, MutableTensor out) {
  total.require_like(x);
  generate(out, [&](int64_t i) { return 2 * at(x, i); });
  generate(total, [&](int64_t i) { return at(total, i) + at(x, i); });
}

void twice_backward(const Context&, Tensor grad_out, MutableTensor grad_x) {
  generate(grad_x, [&](int64_t i) { return 2 * at(grad_out, i); });
}

ARCHLOAD_OP(twice, "x, total, out")
ARCHLOAD_RETURNS(twice, "out = like(x)")
ARCHLOAD_OP(twice_backward, "grad_out, grad_x")
ARCHLOAD_RETURNS(twice_backward, "grad_x = like(grad_out)")
ARCHLOAD_BACKWARD(twice, twice_backward)

// In place, and without gradients.
void add_to_both(const Context&, MutableTensor a, MutableTensor b, Tensor x) {
  a.require_like(x);
  b.require_like(x);
  for (int64_t i = 0; i < x.numel(); ++i) {
    const double step = at(x, i);
    at(a, i) += step;
    at(b, i) -= 3 * step;
  }
}

void scale_all(const Context&, MutableTensors tensors, double factor) {
  for (const MutableTensor each : tensors)
    generate(each, [&](int64_t i) { return factor * at(each, i); });
}

void sum_all(const Context&, Tensors parts, MutableTensor out) {
  for (const Tensor part : parts) part.require_like(out);
  generate(out, [&](int64_t i) {
    double sum = 0;
    for (const Tensor part : parts) sum += at(part, i);
    return sum;
  });
}

ARCHLOAD_OP(add_to_both, "a, b, x")
ARCHLOAD_OP(scale_all, "tensors, factor")
ARCHLOAD_OP(sum_all, "parts, out")
ARCHLOAD_RETURNS(sum_all, "out = like(parts[0])")

// Multiplies by random numbers, from the framework's generator.
void noisy(const Context&, Tensor x, Tensor seed, MutableTensor out) {
  const Random random(seed);
  generate(out, [&](int64_t i) { return at(x, i) * random.uniform(i); });
}

void noisy_backward(const Context& call, Tensor grad_out, Tensor seed, MutableTensor grad_x) {
  noisy(call, grad_out, seed, grad_x);
}

ARCHLOAD_OP(noisy, "x, seed, out")
ARCHLOAD_RETURNS(noisy, "out = like(x)")
ARCHLOAD_RANDOM(noisy)
ARCHLOAD_OP(noisy_backward, "grad_out, seed, grad_x")
ARCHLOAD_RETURNS(noisy_backward, "grad_x = like(grad_out)")
ARCHLOAD_BACKWARD(noisy, noisy_backward)

// These count their calls: one as a generator of its own would, and one in a tensor it is passed.
double calls = 0;

void own_noise(const Context&, Tensor, MutableTensor out) {
  ++calls;
  generate(out, [](int64_t) { return calls; });
}

void number_the_call(const Context& call, MutableTensor out) { own_noise(call, out, out); }

void require_positive(const Context&, Tensor x) {
  ARCHLOAD_REQUIRE(at(x, 0) > 0, "'x' must be positive");
}

ARCHLOAD_OP(own_noise, "x, out")
ARCHLOAD_RETURNS(own_noise, "out = like(x)")
ARCHLOAD_RANDOM(own_noise)
ARCHLOAD_OP(number_the_call, "out")
ARCHLOAD_SIDE_EFFECTS(number_the_call)
ARCHLOAD_OP(require_positive, "x")

// The bits of each argument's elements.
void widths(const Context&, Tensor low, Tensors wide, Tensor other, MutableTensor out) {
  at(out, 0) = low.dtype().bits;
  at(out, 1) = wide[0].dtype().bits;
  at(out, 2) = other.dtype().bits;
}

ARCHLOAD_OP(widths, "low, wide, other, out")
ARCHLOAD_RETURNS(widths, "out = f64[3]")
ARCHLOAD_AUTOCAST(widths, "low = autocast, wide = f32")

void switched(const Context&, Tensor, bool deterministic, MutableTensor out) {
  at(out, 0) = deterministic ? 1 : 0;
}

void racy(const Context&, MutableTensor out) { at(out, 0) = 1; }

ARCHLOAD_OP(switched, "x, deterministic=False, out")
ARCHLOAD_RETURNS(switched, "out = f64[]")
ARCHLOAD_NONDETERMINISTIC(switched)
ARCHLOAD_OP(racy, "out")
ARCHLOAD_NONDETERMINISTIC(racy)

void block_scaled(const Context& call, Tensor, MutableTensor codes, MutableTensor scales) {
  fill_zero(call, codes);
  fill_zero(call, scales);
}

ARCHLOAD_OP(block_scaled, "x, codes, scales")
ARCHLOAD_RETURNS(block_scaled, "codes = e2m1x2[x.numel / 2], scales = e8m0[ceil_div(x.numel, 32)]")

void echo_seed(const Context&, Tensor, int64_t seed, MutableTensor out) {
  *out.data<int64_t>() = seed;
}

ARCHLOAD_OP(echo_seed, "x, seed, out")
ARCHLOAD_RETURNS(echo_seed, "out = i64[]")

// Names that Python or PyTorch's schemas keep for themselves.
void pass(const Context&, Tensor in, double lambda, bool key, MutableTensor def) {
  generate(def, [&](int64_t i) { return i < in.numel() ? lambda * at(in, i) : key ? 1 : 0; });
}

ARCHLOAD_OP(pass, "in, lambda=2, *, key=False, def")
ARCHLOAD_RETURNS(pass, "def = f64[in.numel + key]")

}  // namespace

ARCHLOAD_PLUGIN(training_ops, "1")
