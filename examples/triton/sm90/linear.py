"""What is special to Hopper: TMA and wgmma. A call that this declines goes to ../generic."""

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from archload.triton import op

TILE, STEP = 128, 64


@triton.jit
def hopper_kernel(x, weight, out, K, TILE: tl.constexpr, STEP: tl.constexpr):
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, K, STEP):
        total = tl.dot(x.load([row, k]), weight.load([column, k]).T, total)
    out.store([row, column], total.to(out.dtype))


@op(returns="out = x.dtype[x.shape[0], weight.shape[0]]", dtypes="f16")
def linear(x, weight, out):
    (M, K), N = x.shape, weight.shape[0]
    assert weight.shape == (N, K)
    # Triton's own asserts here decline what TMA cannot take, such as rows of an odd length.
    inputs = [TensorDescriptor.from_tensor(each, [TILE, STEP]) for each in (x, weight)]
    output = TensorDescriptor.from_tensor(out, [TILE, TILE])
    grid = triton.cdiv(M, TILE), triton.cdiv(N, TILE)
    hopper_kernel[grid](*inputs, output, K, TILE, STEP, num_warps=8)
