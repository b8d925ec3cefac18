"""A softmax with its gradient, and an autotuned matrix product.

archload build triton_ops.py --gpu sm80,sm90 --output ROOT
"""

import triton
import triton.language as tl

from archload.triton import op

__version__ = "1.0"


@triton.jit
def softmax_kernel(x_ptr, out_ptr, x_stride, width, BLOCK: tl.constexpr):
    row, at = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * x_stride + at, at < width, -float("inf")).to(tl.float32)
    weights = tl.exp(x - tl.max(x))
    tl.store(out_ptr + row * width + at, weights / tl.sum(weights), at < width)


@triton.jit
def softmax_backward_kernel(dy_ptr, y_ptr, dx_ptr, width, BLOCK: tl.constexpr):
    start, at = tl.program_id(0).to(tl.int64) * width, tl.arange(0, BLOCK)
    dy = tl.load(dy_ptr + start + at, at < width, 0).to(tl.float32)
    y = tl.load(y_ptr + start + at, at < width, 0).to(tl.float32)
    tl.store(dx_ptr + start + at, y * (dy - tl.sum(dy * y)), at < width)


def block_for(width):
    return 1024 if width <= 1024 else max(4096, triton.next_power_of_2(width))


BLOCKS = {"BLOCK": [1024, 4096]}


@op(returns="out = like(x)", dtypes="f16, f32", constants=BLOCKS, backward="softmax_backward")
def softmax(x, out):
    """The softmax of each row."""
    rows, width = x.shape
    softmax_kernel[(rows,)](x, out, x.stride(0), width, BLOCK=block_for(width))


@op(returns="grad_x = like(out)", dtypes="f16, f32", constants=BLOCKS)
def softmax_backward(grad_out, out, grad_x):
    rows, width = out.shape
    assert grad_out.shape == out.shape
    softmax_backward_kernel[(rows,)](grad_out, out, grad_x, width, BLOCK=block_for(width))


@triton.autotune(
    [
        triton.Config({"ROWS": 64, "COLUMNS": 64, "STEP": 32}, num_warps=4, num_stages=3),
        triton.Config({"ROWS": 128, "COLUMNS": 128, "STEP": 64}, num_warps=8, num_stages=3),
    ],
    key=["M", "N", "K"],
)
@triton.jit
def matmul_kernel(
    a_ptr, b_ptr, c_ptr, M, N, K, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STEP: tl.constexpr
):
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, K, STEP):
        k = start + tl.arange(0, STEP)
        a = tl.load(a_ptr + rows * K + k[None, :], (rows < M) & (k[None, :] < K), 0)
        b_rows = k[:, None].to(tl.int64)
        b = tl.load(b_ptr + b_rows * N + columns, (b_rows < K) & (columns < N), 0)
        total = tl.dot(a, b, total)
    tl.store(c_ptr + rows * N + columns, total, (rows < M) & (columns < N))


@op(
    returns="c = a.dtype[a.shape[0], b.shape[1]]",
    dtypes="f16",
    examples=["a=f16[256, 512], b=f16[512, 512]", "a=f16[4096, 4096], b=f16[4096, 4096]"],
)
def matmul(a, b, c):
    """a @ b."""
    (M, K), (inner, N) = a.shape, b.shape
    assert inner == K, "'b' must have a row for each column of 'a'"

    def grid(meta):
        return triton.cdiv(M, meta["ROWS"]), triton.cdiv(N, meta["COLUMNS"])

    matmul_kernel[grid](a, b, c, M, N, K)
