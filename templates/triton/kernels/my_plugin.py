"""The kernels of my_plugin. Only the build runs this file."""

import triton
import triton.language as tl

from archload.triton import op

__version__ = "0.1.0"

BLOCK = 1024


@triton.jit
def swish_kernel(x_ptr, out_ptr, count, beta, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + at, at < count).to(tl.float32)
    tl.store(out_ptr + at, x * tl.sigmoid(beta * x), at < count)


@triton.jit
def swish_backward_kernel(dy_ptr, x_ptr, dx_ptr, count, beta, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + at, at < count).to(tl.float32)
    gate = tl.sigmoid(beta * x)
    slope = gate * (1 + beta * x * (1 - gate))
    tl.store(dx_ptr + at, tl.load(dy_ptr + at, at < count) * slope, at < count)


@op(returns="out = like(input)", dtypes="bf16, f32", backward="swish_backward")
def swish(input, beta: float = 1.0, out=None):
    """input * sigmoid(beta * input)."""
    count = input.numel()
    swish_kernel[(triton.cdiv(count, BLOCK),)](input, out, count, beta, BLOCK)


@op(returns="grad_input = like(input)", dtypes="bf16, f32")
def swish_backward(grad_out, input, beta: float, grad_input):
    count = input.numel()
    assert grad_out.numel() == count
    grid = (triton.cdiv(count, BLOCK),)
    swish_backward_kernel[grid](grad_out, input, grad_input, count, beta, BLOCK)
