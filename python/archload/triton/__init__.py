"""Declares ops that launch Triton kernels, for `archload build` to make a plugin of.

@op(returns="out = like(x)", dtypes="f16, f32")
def double(x, out):
    double_kernel[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), BLOCK=1024)
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

# What imports Triton waits until it is needed, so that the command can say when Triton is missing.
from . import _declaration, _trace

__all__ = ["multiprocessors", "op", "scratch"]


def op(
    *,
    dtypes: str | Mapping[str, str],
    returns: str = "",
    writes: str = "",
    constants: Mapping[str, Iterable[Any]] | None = None,
    examples: str | Iterable[str] = (),
    tolerance: float = 1e-2,
    backward: str = "",
    autocast: str = "",
    random: bool = False,
    side_effects: bool = False,
    nondeterministic: bool = False,
    any_strides: bool = False,
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Makes an op of a function that launches kernels.

    A parameter is a tensor unless it is annotated as int, float or bool, and is optional if its
    default is None. A call for which an `assert` fails is declined. Calling the result runs the
    function as it is, with Triton's own launcher.

    Args:
        dtypes: those that the inputs share, as "f16, bf16", or groups of inputs with theirs, as
            {"x, weight": "f16, bf16", "ids": "i32"}.
        returns: the outputs, as in ARCHLOAD_RETURNS.
        writes: the other tensors that it writes, as "keys, values".
        constants: the values to compile, for each `tl.constexpr` that depends on the call.
        examples: calls for `archload tune` and `archload verify`, as "x=f16[64, 1024], eps=1e-5".
        tolerance: what `archload verify` allows between variants.
        backward: the name of the op that gives its gradients. This and the rest are as in C++.
    """
    records = {"returns": returns, "backward": backward, "autocast": autocast}
    flags = {
        "random": random,
        "side_effects": side_effects,
        "nondeterministic": nondeterministic,
        "any_strides": any_strides,
    }
    return lambda function: _declaration.Declaration(
        function,
        dtypes=dtypes,
        writes=writes,
        constants={name: list(values) for name, values in (constants or {}).items()},
        examples=[examples] if isinstance(examples, str) else list(examples),
        tolerance=float(tolerance),
        records={key: text for key, text in records.items() if text}
        | {key: "" for key, is_set in flags.items() if is_set},
    )


def scratch(shape: Iterable[Any], dtype: Any) -> Any:
    """A contiguous tensor for the kernels of one call, as scratch((rows, 128), tl.float32)."""
    from . import _tensors

    if _trace.is_active():
        return _tensors.Scratch(list(shape), _tensors.dtype_of(dtype))
    import torch

    kind = getattr(torch, _tensors.dtype_of(dtype).long_name)
    return _tensors.Real(torch.empty(tuple(shape), dtype=kind, device="cuda"))


def multiprocessors() -> Any:
    """How many multiprocessors the call's GPU has."""
    from ._numbers import Number

    if _trace.is_active():
        return Number.define("pass.multiprocessors()", int, "multiprocessors()", is_count=True)
    import torch

    return torch.cuda.get_device_properties(torch.cuda.current_device()).multi_processor_count
