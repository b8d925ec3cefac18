"""The portable half of a plugin, whose other half is in ../sm90.

archload build generic/linear.py --gpu sm80,sm90 --output ROOT
archload build sm90/linear.py --gpu sm90 --output ROOT
"""

import triton
import triton.language as tl

from archload.triton import op

TILE = 32


# Aligned calls have the other half, so this one is compiled in few forms.
@triton.jit(do_not_specialize=["x_ptr", "weight_ptr", "out_ptr", "M", "N", "K"])
def portable_kernel(x_ptr, weight_ptr, out_ptr, M, N, K, TILE: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1).to(tl.int64) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, TILE):
        k = start + tl.arange(0, TILE)
        x = tl.load(x_ptr + rows * K + k[None, :], (rows < M) & (k[None, :] < K), 0)
        w = tl.load(weight_ptr + columns * K + k[:, None], (columns < N) & (k[:, None] < K), 0)
        total = tl.dot(x, w, total)
    tl.store(out_ptr + rows * N + columns, total, (rows < M) & (columns < N))


@op(returns="out = x.dtype[x.shape[0], weight.shape[0]]", dtypes="f16, bf16")
def linear(x, weight, out):
    """x @ weight.T."""
    (M, K), N = x.shape, weight.shape[0]
    assert weight.shape == (N, K)
    portable_kernel[triton.cdiv(M, TILE), triton.cdiv(N, TILE)](x, weight, out, M, N, K, TILE)
