"""The ops of common_ops with sgl_kernel's signatures, for PyTorch, NumPy and CuPy tensors.

Outputs that are left out are allocated by the framework of the input. `enable_pdl=None` means
programmatic dependent launch wherever the variant has it.
"""

from __future__ import annotations

import sys
from typing import Any, Protocol, TypeVar

from . import _plugin
from ._errors import InvalidArgumentError
from ._frameworks import empty

__all__ = [
    "fused_add_rmsnorm",
    "fused_add_rmsnorm_quant_fp8",
    "gelu_and_mul",
    "gelu_tanh_and_mul",
    "gemma_fused_add_rmsnorm",
    "gemma_rmsnorm",
    "merge_state_v2",
    "plugin",
    "rmsnorm",
    "rotary_embedding",
    "sgl_per_token_quant_fp8",
    "silu_and_mul",
    "top_k_renorm_prob",
    "top_k_renorm_probs",
    "top_p_renorm_prob",
    "top_p_renorm_probs",
    "topk_softmax",
]


class _Shaped(Protocol):
    @property
    def shape(self) -> Any: ...


Tensor = TypeVar("Tensor", bound=_Shaped)

plugin = _plugin.open("common_ops")
"""The plugin behind these functions, for its `available`, `report` and `load`."""


def _ops() -> Any:
    is_compiling = getattr(sys.modules.get("torch.compiler"), "is_compiling", None)
    if is_compiling is not None and is_compiling():
        from ._traced_ops import ops

        return ops
    return plugin


def _shape(op: str, name: str, tensor: _Shaped) -> tuple[int, ...]:
    try:
        return tuple(tensor.shape)
    except AttributeError:
        raise InvalidArgumentError(
            f"common_ops.{op}: {name!r} must be a tensor, not {type(tensor).__name__}"
        ) from None


def rmsnorm(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
) -> Tensor:
    """x * rsqrt(mean(x²) + eps) * weight, over the last axis."""
    result: Tensor = empty(input, _shape("rmsnorm", "input", input)) if out is None else out
    _ops().rmsnorm(result, input, weight, eps, enable_pdl)
    return result


def gemma_rmsnorm(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
) -> Tensor:
    """rmsnorm with 1 + weight."""
    result: Tensor = empty(input, _shape("gemma_rmsnorm", "input", input)) if out is None else out
    _ops().gemma_rmsnorm(result, input, weight, eps, enable_pdl)
    return result


def fused_add_rmsnorm(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """In place: residual gets input + residual, and input the rmsnorm of that sum, unrounded."""
    _ops().fused_add_rmsnorm(input, residual, weight, eps, enable_pdl)


def gemma_fused_add_rmsnorm(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """fused_add_rmsnorm with 1 + weight."""
    _ops().gemma_fused_add_rmsnorm(input, residual, weight, eps, enable_pdl)


def _gated(op: str, input: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        shape = _shape(op, "input", input)
        out = empty(input, (*shape[:-1], shape[-1] // 2) if shape else ())
    getattr(_ops(), op)(out, input)
    return out


def silu_and_mul(input: Tensor, out: Tensor | None = None) -> Tensor:
    """silu(first half) * second half, over the last axis."""
    return _gated("silu_and_mul", input, out)


def gelu_and_mul(input: Tensor, out: Tensor | None = None) -> Tensor:
    """gelu(first half) * second half, with the erf form of gelu."""
    return _gated("gelu_and_mul", input, out)


def gelu_tanh_and_mul(input: Tensor, out: Tensor | None = None) -> Tensor:
    """gelu(first half) * second half, with the tanh form of gelu."""
    return _gated("gelu_tanh_and_mul", input, out)


def rotary_embedding(
    positions: Tensor,
    query: Tensor,
    key: Tensor | None,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool = True,
) -> None:
    """Rotates each head of query and key in place. A row of the cache is cosines, then sines."""
    _ops().rotary_embedding(positions, query, key, head_size, cos_sin_cache, is_neox)


def sgl_per_token_quant_fp8(input: Tensor, output_q: Tensor, output_s: Tensor) -> None:
    """Writes each row's scale, amax / 448, and its e4m3 codes."""
    _ops().sgl_per_token_quant_fp8(output_q, output_s, input)


def fused_add_rmsnorm_quant_fp8(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    output_q: Tensor,
    output_s: Tensor,
    eps: float = 1e-6,
) -> None:
    """fused_add_rmsnorm and sgl_per_token_quant_fp8 in one pass, leaving input alone."""
    _ops().fused_add_rmsnorm_quant_fp8(output_q, output_s, input, residual, weight, eps)


def topk_softmax(
    topk_weights: Tensor,
    topk_ids: Tensor,
    gating_output: Tensor,
    renormalize: bool = False,
    moe_softcapping: float = 0.0,
    correction_bias: Tensor | None = None,
) -> None:
    """Writes the k largest entries of each row's softmax, and their indices, largest first."""
    _ops().topk_softmax(
        topk_weights, topk_ids, gating_output, renormalize, moe_softcapping, correction_bias
    )


def merge_state_v2(
    v_a: Tensor,
    s_a: Tensor,
    v_b: Tensor,
    s_b: Tensor,
    v_merged: Tensor | None = None,
    s_merged: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Merges two partial attention results, given with their log-sum-exp in base e."""
    v: Tensor = empty(v_a, _shape("merge_state_v2", "v_a", v_a)) if v_merged is None else v_merged
    s: Tensor = empty(s_a, _shape("merge_state_v2", "s_a", s_a)) if s_merged is None else s_merged
    _ops().merge_state_v2(v, s, v_a, s_a, v_b, s_b)
    return v, s


def _renorm(op: str, probs: Tensor, limit: Tensor | float) -> Tensor:
    out: Tensor = empty(probs, _shape(op, "probs", probs), "float32")
    if isinstance(limit, (int, float)) or getattr(limit, "ndim", 0) == 0:
        getattr(_ops(), op)(out, probs, None, limit)
    else:
        getattr(_ops(), op)(out, probs, limit)
    return out


def top_k_renorm_probs(probs: Tensor, top_k: Tensor | int) -> Tensor:
    """Keeps each entry with fewer than k larger ones, and returns fp32 rows that sum to 1."""
    return _renorm("top_k_renorm_probs", probs, top_k)


def top_p_renorm_probs(probs: Tensor, top_p: Tensor | float) -> Tensor:
    """Keeps each entry whose larger ones sum to less than p; returns fp32 rows that sum to 1."""
    return _renorm("top_p_renorm_probs", probs, top_p)


top_k_renorm_prob = top_k_renorm_probs
top_p_renorm_prob = top_p_renorm_probs
