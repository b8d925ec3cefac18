"""The arguments of SGLang's functions that are no part of the kernels of common_ops.

Some take a few more launches. Those that select rows need PyTorch, which is all that SGLang has.
"""

from __future__ import annotations

import math
from typing import Any, Protocol, TypedDict

from . import _imported
from ._errors import InvalidArgumentError
from ._frameworks import dtype_name, empty


class CacheArguments(Protocol):
    """SGLang's FusedSetKVBufferArg."""

    value: Any
    k_buffer: Any
    v_buffer: Any
    cache_loc: Any


class SortedRows(TypedDict, total=False):
    """With these, SGLang may skip rows that nothing reads. Here they are computed."""

    sorted_token_ids: Any
    num_tokens_post_padded: Any
    num_valid_tokens: int


def ignore_sorted_rows(
    sorted_token_ids: Any = None, num_tokens_post_padded: Any = None, num_valid_tokens: int = 0
) -> None:
    """Python refuses any other keyword by name."""


def _error(op: str, name: str, complaint: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"common_ops.{op}: {name!r} {complaint}")


def refuse(op: str, **arguments: Any) -> None:
    """Refuses the first argument that is neither None, False nor 0."""
    for name, value in arguments.items():
        if hasattr(value, "shape") or value:
            raise _error(op, name, "is an argument of SGLang's that this op does not support")


def require_width(op: str, name: str, width: int, tensor: Any) -> None:
    if width != tensor.shape[-1]:
        raise _error(op, name, f"must be 0 or the last axis, {tensor.shape[-1]}, not {width}")


def require_row_bytes(name: str, size: int, tensor: Any) -> None:
    actual = math.prod(tensor.shape[1:]) * tensor.dtype.itemsize
    if size and size != actual:
        raise _error("store_cache", name, f"must be 0 or the bytes of a row, {actual}, not {size}")


def eps_and_out(third: Any, fourth: Any) -> tuple[Any, Any]:
    """SGLang has one rmsnorm that takes `eps` first, and one that takes `out` first."""
    if third is None or getattr(third, "ndim", 0) > 0:
        return 1e-6 if fourth is None else fourth, third
    return third, fourth


def ones_like(weight: Any) -> Any:
    ones = empty(weight, tuple(weight.shape))
    ones[...] = 1
    return ones


def indices_beside(logits: Any, indices: Any) -> Any:
    """A list, or PyTorch's tensor on any device, as a tensor on the device of the logits."""
    torch = _imported.torch
    if torch is not None and isinstance(logits, torch.Tensor):
        is_empty = isinstance(indices, list) and not indices
        return torch.as_tensor(
            indices, dtype=torch.int64 if is_empty else None, device=logits.device
        )
    if not isinstance(indices, list):
        return indices
    rows = empty(logits, (len(indices),), "int64")
    for place, row in enumerate(indices):
        rows[place] = row.__index__()
    return rows


def _copy_rows(target: Any, source: Any, wanted: Any) -> None:
    target.copy_(source.where(wanted[..., None], target))


def activate_rows(
    op: Any, input: Any, out: Any, expert_ids: Any, expert_step: int, **sorted_rows: Any
) -> Any:
    """Leaves the rows of `out` whose expert is -1 as they are."""
    ignore_sorted_rows(**sorted_rows)
    if isinstance(expert_ids, bool):  # `enable_pdl`, by position
        return op(out, input, expert_ids)
    if out is None or expert_ids is None:
        return op(out, input)
    result = op(out.new_empty(out.shape), input)
    experts = expert_ids.repeat_interleave(expert_step)[: math.prod(out.shape[:-1])]
    _copy_rows(out, result, experts.view(out.shape[:-1]) != -1)
    return out


def rounds_once(mode: str) -> bool:
    if mode not in ("legacy", "dense"):
        complaint = f"must be 'legacy' or 'dense', not {mode!r}"
        raise _error("per_token_group_quant", "silu_and_mul_mode", complaint)
    return mode == "dense"


def _leading_axes(input: Any, least: int) -> tuple[int, ...]:
    if getattr(input, "ndim", 0) <= least:
        raise _error("per_token_group_quant", "input", f"must have {least + 1} or more axes")
    return tuple(input.shape[:-1])


def codes_for(input: Any, is_gated: bool, given: Any, dtype: Any) -> Any:
    name = dtype_name(dtype)
    if name not in ("int8", "float8_e4m3fn"):
        complaint = f"must be float8_e4m3fn or int8, not {dtype}"
        raise _error("per_token_group_quant", "out_dtype", complaint)
    if given is None:
        shape = *_leading_axes(input, 0), input.shape[-1] // (2 if is_gated else 1)
        return empty(input, shape, name)
    if dtype_name(given.dtype) != name:
        raise _error("per_token_group_quant", "out_dtype", "is not the dtype of 'output_q'")
    return given


def scales_for(input: Any, values_each: int, is_packed: bool, is_column_major: bool) -> Any:
    """DeepGEMM takes column-major scales whose columns start at multiples of 16 bytes."""
    axes = _leading_axes(input, 1 if is_column_major else 0)
    groups = input.shape[-1] // max(values_each, 1)
    width, dtype = ((groups + 3) // 4, "int32") if is_packed else (groups, "float32")
    if not is_column_major:
        return empty(input, (*axes, width), dtype)
    columns = empty(input, (*axes[:-1], width, (axes[-1] + 3) // 4 * 4), dtype)
    return columns.swapaxes(-1, -2)[..., : axes[-1], :]


def quantize_rows(
    op: Any, codes: Any, scales: Any, input: Any, counts: Any, settings: tuple[Any, ...]
) -> tuple[Any, Any]:
    """Writes only the first `counts[e]` rows of each expert e."""
    torch = _imported.torch
    if input.ndim != 3 or counts.shape != input.shape[:1]:
        complaint = "must be [experts], for an input of [experts, rows, width]"
        raise _error("per_token_group_quant", "masked_m", complaint)
    all_codes, all_scales = op(torch.empty_like(codes), torch.empty_like(scales), input, *settings)
    wanted = torch.arange(input.shape[1], device=input.device) < counts[:, None]
    _copy_rows(codes.view(torch.int8), all_codes.view(torch.int8), wanted)
    _copy_rows(scales, all_scales, wanted)
    return codes, scales


def without_padded_rows(
    weights: Any,
    ids: Any,
    *,
    num_token_non_padded: Any = None,
    dp_real_rows: Any = None,
    packed_out: Any = None,
    bias_alt: Any = None,
    input_ids: Any = None,
    bias_alt_token_id: int | None = None,  # means nothing without the two before
    renormalize_epsilon: float = 0.0,
    sqrtsoftplus_log1p: bool = False,  # or without a scoring function that the op refuses
) -> tuple[Any, Any]:
    refuse(
        "moe_fused_gate",
        dp_real_rows=dp_real_rows,
        packed_out=packed_out,
        bias_alt=bias_alt,
        input_ids=input_ids,
        renormalize_epsilon=renormalize_epsilon,
    )
    if num_token_non_padded is None:
        return weights, ids
    rows = _imported.torch.arange(ids.shape[0], device=ids.device)
    is_padding = rows[:, None] >= num_token_non_padded
    return weights.masked_fill_(is_padding, 0), ids.masked_fill_(is_padding, -1)
