"""Making backward() fail where it would otherwise lose a gradient without a word."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch._C._autograd import CreationMeta, _get_creation_meta

from ._errors import OpFailedError

# An op, so that the compiler, which traces the backward pass along with the forward one, puts the
# failure off until that pass is run.
_library = torch.library.Library("archload_autograd", "DEF")
_library.define("fail(Tensor gradient, SymInt[] shape, ScalarType dtype, str message) -> Tensor")


def _fail(gradient: torch.Tensor, shape: list[int], dtype: torch.dtype, message: str) -> None:
    raise OpFailedError(message)


def _fake_fail(
    gradient: torch.Tensor, shape: list[int], dtype: torch.dtype, message: str
) -> torch.Tensor:
    return gradient.new_empty(shape, dtype=dtype)


_library.impl("fail", _fail, "CompositeExplicitAutograd")
_library.impl("fail", torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake("archload_autograd::fail", _fake_fail, lib=_library)
_fail_later = torch.ops.archload_autograd.fail.default


class NoGradient(torch.autograd.Function):  # type: ignore[misc]
    """Becomes the history of `target`, which an op has just written from `sources`."""

    @staticmethod
    def forward(ctx: Any, target: torch.Tensor, message: str, *sources: torch.Tensor) -> Any:
        ctx.mark_dirty(target)
        ctx.message = message
        ctx.types = [(tensor.shape, tensor.dtype) for tensor in (target, *sources)]
        return target

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        own, *others = (
            _fail_later(gradient, shape, dtype, ctx.message) for shape, dtype in ctx.types
        )
        return own, None, *others


def _fail_on_reaching(tensor: Any, message: str) -> None:
    """For a tensor that PyTorch lets nothing modify in place while it records."""
    is_hooked = hasattr(tensor, "_archload_overwritten_at")
    tensor._archload_overwritten_at = written_at = getattr(tensor, "_archload_overwritten_at", [0])
    written_at[0] = tensor._version
    if is_hooked:
        return
    # A leaf outlives the graph, and is sound again once an optimiser or a loader has written it.
    same_counter = tensor.detach() if tensor.is_leaf else None

    def hook(gradient: torch.Tensor) -> Any:
        if same_counter is not None and same_counter._version != written_at[0]:
            return None
        return _fail_later(gradient, gradient.shape, gradient.dtype, message)

    tensor.register_hook(hook)


def cut_off(target: torch.Tensor, sources: Sequence[torch.Tensor], message: str) -> None:
    """Has any backward pass through `target` fail, and tells autograd that it was written."""
    base = target if target._base is None else target._base
    if target.is_inference():
        return
    if not (target.is_floating_point() or target.is_complex()):
        torch.autograd.graph.increment_version(target)
    elif base is not target and _get_creation_meta(target) != CreationMeta.DEFAULT:
        # As from split or chunk. A new version would fail the forward pass at its next use.
        _fail_on_reaching(base if base.requires_grad else target.requires_grad_(), message)
    elif base.is_leaf and base.requires_grad:
        torch.autograd.graph.increment_version(target)
        _fail_on_reaching(base, message)
    else:
        others = [source for source in sources if source is not target]
        NoGradient.apply(target, message, *others)
