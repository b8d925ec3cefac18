"""Ops that use what examples/triton does not."""

import math

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from archload.triton import multiprocessors, op, scratch

NOTHING_SPECIAL = ["x", "bias", "partial", "out", "count", "each"]


@triton.heuristics({"HAS_BIAS": lambda arguments: arguments["bias"] is not None})
@triton.jit(do_not_specialize=NOTHING_SPECIAL)
def partial_sums(x, bias, partial, count, each, scale, HAS_BIAS: tl.constexpr):
    total = 0.0
    for at in range(tl.program_id(0) * each, min((tl.program_id(0) + 1) * each, count)):
        total += tl.load(x + at) * scale
    if HAS_BIAS:
        total += tl.load(bias)
    tl.store(partial + tl.program_id(0), total)


@triton.jit(do_not_specialize=NOTHING_SPECIAL)
def add_up(partial, out):
    tl.atomic_add(out, tl.load(partial + tl.program_id(0)))


@op(returns="out = f32[1]", dtypes="f32", nondeterministic=True)
def total(x, bias=None, *, scale: float = 1.0, out=None):
    """Say "héllo" 100%."""
    programs = min(multiprocessors(), 1 << (x.numel() - 1).bit_length())
    partial = scratch((programs,), tl.float32)
    each = math.ceil(x.numel() / programs)
    partial_sums[(programs,)](x, bias, partial, x.numel(), each, scale / 2)
    out.zero_()
    add_up[(programs,)](partial, out, launch_pdl=True)


def only_whole_steps(configs, arguments, **_):
    return [each for each in configs if arguments["count"] % each.kwargs["STEP"] == 0]


@triton.autotune(
    [triton.Config({"STEP": step}) for step in (32, 64, 128)],
    key=["count"],
    prune_configs_by={"early_config_prune": only_whole_steps},
)
@triton.jit(do_not_specialize=NOTHING_SPECIAL)
def fill_kernel(x, count: tl.int32, value: tl.uint8, STEP: tl.constexpr):
    tl.store(x + tl.program_id(0) * STEP + tl.arange(0, STEP), value)


@op(writes="x", dtypes="f32", examples=["x=f32[256]", "x=f32[65536]"])
def fill(x, value: int = 1):
    fill_kernel[lambda meta: (x.numel() // meta["STEP"],)](x, x.numel(), value)


@triton.jit(do_not_specialize_on_alignment=["x", "out"])
def copy_kernel(x, out, row_stride, column_stride):
    rows, columns = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    tl.store(out + rows * 32 + columns, tl.load(x + rows * row_stride + columns * column_stride))


@op(returns="out = like(x)", dtypes="f32")
def copy(x, out):
    assert isinstance(x.numel(), int) and not isinstance(x.numel() / 2, int)
    assert x.shape == (32, 32)
    copy_kernel[(1,)](x, out, *x.stride())


@triton.jit(do_not_specialize=["out"])
def tile_kernel(x, out):
    own = tl.make_tensor_descriptor(out, [64, 64], [64, 1], [64, 64])
    own.store([0, 0], x.load([0, 0]))


@op(returns="out = x.dtype[64, 64]", dtypes="bf16")
def tile(x, out):
    assert x.ndim == 2 and out.data_ptr() % 16 == 0
    tile_kernel[(1,)](TensorDescriptor.from_tensor(x, [64, 64]), out)
