"""The ceiling: a kernel that only moves bytes. A copy that CUDA itself captures is slower."""

from __future__ import annotations

import torch
import triton
import triton.language as tl
from cases.base import Tensors

BLOCK_WORDS = 2048
BLOCK_WARPS = 16  # 16 bytes to a thread


@triton.jit  # type: ignore[untyped-decorator]
def copy_words(out, source, count, block: tl.constexpr, pdl: tl.constexpr):  # type: ignore[no-untyped-def]
    offsets = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    if pdl:
        tl.extra.cuda.gdc_wait()
        tl.extra.cuda.gdc_launch_dependents()
    tl.store(out + offsets, tl.load(source + offsets, offsets < count), offsets < count)


def copy_input(moved_bytes: int) -> Tensors:
    """Random words whose copy reads and writes `moved_bytes` in all."""
    count = -(-moved_bytes // 128) * 16
    return (torch.randint(2**31 - 1, (count,), dtype=torch.int32, device="cuda"),)


def copy(source: torch.Tensor) -> Tensors:
    out = torch.empty_like(source)
    pdl = torch.cuda.get_device_capability() >= (9, 0)
    grid = (triton.cdiv(source.numel(), BLOCK_WORDS),)
    copy_words[grid](
        out, source, source.numel(), BLOCK_WORDS, pdl, num_warps=BLOCK_WARPS, launch_pdl=pdl
    )
    return (out,)
