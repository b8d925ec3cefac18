"""The ops of common_ops with SGLang's signatures, for PyTorch, NumPy and CuPy tensors.

Outputs that are left out are allocated by the framework of the input. `enable_pdl=None` means
programmatic dependent launch wherever the variant has it. `constant_weights=True` promises that no
kernel still running writes the weights, so that they may be read early. Results are deterministic,
whatever `is_deterministic` says.
"""

# A call returns what its op declares, which mypy cannot see.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import sys
from typing import Any, Protocol, TypeVar

from . import _plugin
from ._errors import InvalidArgumentError
from ._frameworks import empty

__all__ = [
    "apply_rope_with_cos_sin_cache_inplace",
    "apply_token_bitmask_inplace",
    "fused_add_rmsnorm",
    "fused_add_rmsnorm_group_quant",
    "fused_add_rmsnorm_quant_fp8",
    "fused_inplace_qknorm",
    "gelu_and_mul",
    "gelu_tanh_and_mul",
    "gemma_fused_add_rmsnorm",
    "gemma_rmsnorm",
    "merge_state_v2",
    "moe_align_block_size",
    "moe_fused_gate",
    "moe_sum",
    "moe_sum_reduce",
    "per_token_group_quant",
    "plugin",
    "qk_norm_rope_store",
    "rmsnorm",
    "rotary_embedding",
    "sample",
    "sgl_per_token_quant_fp8",
    "silu_and_mul",
    "store_cache",
    "top_k_renorm_prob",
    "top_k_renorm_probs",
    "top_p_renorm_prob",
    "top_p_renorm_probs",
    "topk_sigmoid",
    "topk_softmax",
]


class _Shaped(Protocol):
    @property
    def shape(self) -> Any: ...


Tensor = TypeVar("Tensor", bound=_Shaped)

plugin = _plugin.open("common_ops")
"""The plugin behind these functions, for its `available`, `report` and `load`."""
plugin._torch_namespace = "archload"

_rmsnorm = plugin.op("rmsnorm").tracked()
_gemma_rmsnorm = plugin.op("gemma_rmsnorm").tracked()
_fused_add_rmsnorm = plugin.op("fused_add_rmsnorm").tracked()
_gemma_fused_add_rmsnorm = plugin.op("gemma_fused_add_rmsnorm").tracked()
_silu_and_mul = plugin.op("silu_and_mul").tracked()
_gelu_and_mul = plugin.op("gelu_and_mul").tracked()
_gelu_tanh_and_mul = plugin.op("gelu_tanh_and_mul").tracked()
_rotary_embedding = plugin.op("rotary_embedding").tracked()
_apply_rope_with_cos_sin_cache_inplace = plugin.op(
    "apply_rope_with_cos_sin_cache_inplace"
).tracked()
_fused_inplace_qknorm = plugin.op("fused_inplace_qknorm").tracked()
_store_cache = plugin.op("store_cache").tracked()
_qk_norm_rope_store = plugin.op("qk_norm_rope_store").tracked()
_merge_state_v2 = plugin.op("merge_state_v2").tracked()
_sgl_per_token_quant_fp8 = plugin.op("sgl_per_token_quant_fp8").tracked()
_fused_add_rmsnorm_quant_fp8 = plugin.op("fused_add_rmsnorm_quant_fp8").tracked()
_per_token_group_quant = plugin.op("per_token_group_quant").tracked()
_fused_add_rmsnorm_group_quant = plugin.op("fused_add_rmsnorm_group_quant").tracked()
_topk_softmax = plugin.op("topk_softmax").tracked()
_topk_sigmoid = plugin.op("topk_sigmoid").tracked()
_moe_fused_gate = plugin.op("moe_fused_gate").tracked()
_moe_align_block_size = plugin.op("moe_align_block_size").tracked()
_moe_sum_reduce = plugin.op("moe_sum_reduce").tracked()
_moe_sum = plugin.op("moe_sum").tracked()
_top_k_renorm_probs = plugin.op("top_k_renorm_probs").tracked()
_top_p_renorm_probs = plugin.op("top_p_renorm_probs").tracked()
_sample = plugin.op("sample").tracked()
_apply_token_bitmask_inplace = plugin.op("apply_token_bitmask_inplace").tracked()


def _setting(value: Any, unused: float) -> tuple[Any, Any]:
    """A tensor or a number, as the op's two arguments for it."""
    if isinstance(value, (int, float)) or not hasattr(value, "ndim"):
        return None, value
    # One value in the CPU's memory serves any device. Reading one from a GPU would wait for it.
    if value.ndim == 0 and str(getattr(value, "device", "cpu")) == "cpu":
        return None, value.item()
    return value, unused


def _random_seeds(logits: Any) -> Any:
    """None for what is no matrix of a known framework, which the op then refuses by name."""
    if getattr(logits, "ndim", 0) != 2:
        return None
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    rows, limit = logits.shape[0], 2**63 - 1
    if torch is not None and isinstance(logits, torch.Tensor):
        return torch.randint(limit, (rows,), device=logits.device)
    if cupy is not None and isinstance(logits, cupy.ndarray):
        with logits.device:
            return cupy.random.randint(limit, size=rows, dtype="int64")
    if hasattr(logits, "__array_interface__"):
        return sys.modules["numpy"].random.randint(limit, size=rows, dtype="int64")
    return None


def _column_major_scales(input: Any, values_each: int) -> Any:
    if getattr(input, "ndim", 0) != 2:
        raise InvalidArgumentError(
            "common_ops.per_token_group_quant: 'input' must be a matrix for 'column_major_scales'"
        )
    tokens, width = input.shape
    return empty(input, (width // max(values_each, 1), (tokens + 3) // 4 * 4), "float32").T[:tokens]


def rmsnorm(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> Tensor:
    """x * rsqrt(mean(x²) + eps) * weight, over the last axis."""
    return _rmsnorm(out, input, weight, eps, enable_pdl, constant_weights)


def gemma_rmsnorm(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> Tensor:
    """rmsnorm with 1 + weight."""
    return _gemma_rmsnorm(out, input, weight, eps, enable_pdl, constant_weights)


def fused_add_rmsnorm(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> None:
    """In place: residual gets input + residual, and input the rmsnorm of that sum, unrounded."""
    _fused_add_rmsnorm(input, residual, weight, eps, enable_pdl, constant_weights)


def gemma_fused_add_rmsnorm(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> None:
    """fused_add_rmsnorm with 1 + weight."""
    _gemma_fused_add_rmsnorm(input, residual, weight, eps, enable_pdl, constant_weights)


def silu_and_mul(
    input: Tensor, out: Tensor | None = None, enable_pdl: bool | None = None
) -> Tensor:
    """silu(first half) * second half, over the last axis."""
    return _silu_and_mul(out, input, enable_pdl)


def gelu_and_mul(
    input: Tensor, out: Tensor | None = None, enable_pdl: bool | None = None
) -> Tensor:
    """gelu(first half) * second half, with the erf form of gelu."""
    return _gelu_and_mul(out, input, enable_pdl)


def gelu_tanh_and_mul(
    input: Tensor, out: Tensor | None = None, enable_pdl: bool | None = None
) -> Tensor:
    """gelu(first half) * second half, with the tanh form of gelu."""
    return _gelu_tanh_and_mul(out, input, enable_pdl)


def rotary_embedding(
    positions: Tensor,
    query: Tensor,
    key: Tensor | None,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool = True,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> None:
    """Rotates each head of query and key in place. A row of the cache is cosines, then sines."""
    _rotary_embedding(
        positions, query, key, head_size, cos_sin_cache, is_neox, enable_pdl, constant_weights
    )


def apply_rope_with_cos_sin_cache_inplace(
    q: Tensor,
    k: Tensor,
    cos_sin_cache: Tensor,
    positions: Tensor,
    *,
    is_neox: bool,
    rope_dim: int = 0,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> None:
    """Rotates q and k, [tokens, heads, size], with an fp32 table and one rounding."""
    _apply_rope_with_cos_sin_cache_inplace(
        q, k, cos_sin_cache, positions, is_neox, rope_dim, enable_pdl, constant_weights
    )


def fused_inplace_qknorm(
    q: Tensor,
    k: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> None:
    """In place: the rmsnorm of every head of q and of k."""
    _fused_inplace_qknorm(q, k, q_weight, k_weight, eps, enable_pdl, constant_weights)


def store_cache(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    indices: Tensor,
    *,
    reserved_skip_index: int = 0,
    enable_pdl: bool | None = None,
) -> None:
    """k_cache[indices[t]] = k[t], and so for v, but for tokens with the reserved index."""
    _store_cache(k, v, k_cache, v_cache, indices, reserved_skip_index, enable_pdl)


def qk_norm_rope_store(
    q: Tensor,
    k: Tensor,
    v: Tensor | None,
    cos_sin_cache: Tensor,
    positions: Tensor,
    *,
    is_neox: bool = True,
    q_weight: Tensor | None = None,
    k_weight: Tensor | None = None,
    eps: float = 1e-6,
    k_cache: Tensor | None = None,
    v_cache: Tensor | None = None,
    indices: Tensor | None = None,
    reserved_skip_index: int = 0,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> None:
    """The norm if there are weights, the rotation, and the store if there are caches, at once."""
    _qk_norm_rope_store(
        q,
        k,
        v,
        cos_sin_cache,
        positions,
        is_neox,
        q_weight,
        k_weight,
        eps,
        k_cache,
        v_cache,
        indices,
        reserved_skip_index,
        enable_pdl,
        constant_weights,
    )


def merge_state_v2(
    v_a: Tensor,
    s_a: Tensor,
    v_b: Tensor,
    s_b: Tensor,
    v_merged: Tensor | None = None,
    s_merged: Tensor | None = None,
    enable_pdl: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """Merges two partial attention results, given with their log-sum-exp in base e."""
    return _merge_state_v2(v_merged, s_merged, v_a, s_a, v_b, s_b, enable_pdl)


def sgl_per_token_quant_fp8(
    input: Tensor, output_q: Tensor, output_s: Tensor, enable_pdl: bool | None = None
) -> None:
    """Writes each row's scale, amax / 448, and its e4m3 codes."""
    _sgl_per_token_quant_fp8(output_q, output_s, input, enable_pdl)


def fused_add_rmsnorm_quant_fp8(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    output_q: Tensor,
    output_s: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> None:
    """fused_add_rmsnorm and sgl_per_token_quant_fp8 in one pass, leaving input alone."""
    _fused_add_rmsnorm_quant_fp8(
        output_q, output_s, input, residual, weight, eps, enable_pdl, constant_weights
    )


def per_token_group_quant(
    input: Tensor,
    output_q: Tensor | None = None,
    output_s: Tensor | None = None,
    group_size: int = 128,
    scale_ue8m0: bool = False,
    fuse_silu_and_mul: bool = False,
    *,
    column_major_scales: bool = False,
    enable_pdl: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """The codes, e4m3 unless output_q is int8, and a scale for each group of values."""
    if column_major_scales and output_s is None:
        output_s = _column_major_scales(input, group_size * (2 if fuse_silu_and_mul else 1))
    return _per_token_group_quant(
        output_q, output_s, input, group_size, scale_ue8m0, fuse_silu_and_mul, enable_pdl
    )


def fused_add_rmsnorm_group_quant(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    output_q: Tensor,
    output_s: Tensor,
    eps: float = 1e-6,
    group_size: int = 128,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> None:
    """fused_add_rmsnorm and per_token_group_quant in one pass, leaving input alone."""
    _fused_add_rmsnorm_group_quant(
        output_q, output_s, input, residual, weight, eps, group_size, enable_pdl, constant_weights
    )


def topk_softmax(
    topk_weights: Tensor,
    topk_ids: Tensor,
    gating_output: Tensor,
    renormalize: bool = False,
    moe_softcapping: float = 0.0,
    correction_bias: Tensor | None = None,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> None:
    """Writes the k largest entries of each row's softmax, and their indices, largest first."""
    _topk_softmax(
        topk_weights,
        topk_ids,
        gating_output,
        renormalize,
        moe_softcapping,
        correction_bias,
        enable_pdl,
        constant_weights,
    )


def topk_sigmoid(
    topk_weights: Tensor,
    topk_ids: Tensor,
    gating_output: Tensor,
    renormalize: bool = False,
    correction_bias: Tensor | None = None,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> None:
    """Writes the sigmoids and the indices of the k experts whose sigmoid plus bias is largest."""
    _topk_sigmoid(
        topk_weights,
        topk_ids,
        gating_output,
        renormalize,
        correction_bias,
        enable_pdl,
        constant_weights,
    )


def moe_fused_gate(
    scores: Tensor,
    bias: Tensor | None,
    topk: int,
    scoring_func: str = "sigmoid",
    num_fused_shared_experts: int = 0,
    renormalize: bool = True,
    routed_scaling_factor: float = 1.0,
    apply_routed_scaling_factor_on_output: bool = False,
    moe_softcapping: float = 0.0,
    num_expert_group: int = 1,
    topk_group: int = 1,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> tuple[Tensor, Tensor]:
    """The fp32 weights and int32 ids of each token's best experts, from its best groups."""
    return _moe_fused_gate(
        None,
        None,
        scores,
        bias,
        topk,
        scoring_func,
        num_fused_shared_experts,
        renormalize,
        routed_scaling_factor,
        apply_routed_scaling_factor_on_output,
        moe_softcapping,
        num_expert_group,
        topk_group,
        enable_pdl,
        constant_weights,
    )


def moe_align_block_size(
    topk_ids: Tensor,
    num_experts: int,
    block_size: int,
    sorted_token_ids: Tensor,
    experts_ids: Tensor,
    num_tokens_post_pad: Tensor,
    cumsum_buffer: Tensor,
    pad_sorted_token_ids: bool = False,
    enable_pdl: bool | None = None,
) -> None:
    """Sorts the entries of topk_ids by expert, in whole blocks. num_experts counts -1 as one."""
    _moe_align_block_size(
        topk_ids,
        num_experts,
        block_size,
        sorted_token_ids,
        experts_ids,
        num_tokens_post_pad,
        cumsum_buffer,
        pad_sorted_token_ids,
        enable_pdl,
    )


def moe_sum_reduce(
    input_tensor: Tensor,
    output_tensor: Tensor,
    routed_scaling_factor: float,
    enable_pdl: bool | None = None,
) -> None:
    """Sums [tokens, k, width] over k, and multiplies by the factor."""
    _moe_sum_reduce(output_tensor, input_tensor, routed_scaling_factor, enable_pdl)


def moe_sum(input_tensor: Tensor, output_tensor: Tensor, enable_pdl: bool | None = None) -> None:
    """Sums [tokens, k, width] over k."""
    _moe_sum(output_tensor, input_tensor, enable_pdl)


def top_k_renorm_probs(
    probs: Tensor,
    top_k: Tensor | int,
    is_deterministic: bool = True,
    enable_pdl: bool | None = None,
) -> Tensor:
    """Keeps each entry with fewer than k larger ones, and returns fp32 rows that sum to 1."""
    per_row, k = _setting(top_k, 0)
    return _top_k_renorm_probs(None, probs, per_row, k, enable_pdl)


def top_p_renorm_probs(
    probs: Tensor,
    top_p: Tensor | float,
    is_deterministic: bool = True,
    enable_pdl: bool | None = None,
) -> Tensor:
    """Keeps each entry whose larger ones sum to less than p; returns fp32 rows that sum to 1."""
    per_row, p = _setting(top_p, 0.0)
    return _top_p_renorm_probs(None, probs, per_row, p, enable_pdl)


def sample(
    logits: Tensor,
    temperature: Tensor | float = 1.0,
    top_k: Tensor | int = 0,
    top_p: Tensor | float = 1.0,
    min_p: Tensor | float = 0.0,
    *,
    seeds: Tensor | None = None,
    positions: Tensor | None = None,
    bitmask: Tensor | None = None,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
) -> Tensor:
    """Draws an int32 token for each row. Without seeds, the framework's generator supplies them."""
    heats, heat = _setting(temperature, 1.0)
    ks, k = _setting(top_k, 0)
    ps, p = _setting(top_p, 1.0)
    leasts, least = _setting(min_p, 0.0)
    if seeds is None and heat != 0:
        seeds = _random_seeds(logits)
    return _sample(
        out, logits, seeds, positions, heat, k, p, least, heats, ks, ps, leasts, bitmask, enable_pdl
    )


def apply_token_bitmask_inplace(
    logits: Tensor, bitmask: Tensor, indices: Tensor | None = None, enable_pdl: bool | None = None
) -> None:
    """Sets the logits whose bit is 0 to -inf, in all rows or in those that indices names."""
    _apply_token_bitmask_inplace(logits, bitmask, indices, enable_pdl)


top_k_renorm_prob = top_k_renorm_probs
top_p_renorm_prob = top_p_renorm_probs
