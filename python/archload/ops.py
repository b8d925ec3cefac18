"""The ops of common_ops, for PyTorch, NumPy and CuPy tensors.

A function that has SGLang's name takes SGLang's calls, or refuses an argument by name. Outputs that
are left out are allocated by the framework of the input. `enable_pdl=None` means programmatic
dependent launch wherever the variant has it. `constant_weights=True` promises that no kernel still
running writes the weights, so that they may be read early. Results are deterministic, whatever
`is_deterministic` says.
"""

# A call returns what its op declares, which mypy cannot see.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from . import _imported, _plugin, _sglang
from ._frameworks import is_jax_array

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._sglang import CacheArguments, SortedRows

__all__ = ["plugin", "top_k_renorm_prob", "top_p_renorm_prob"]


class _Shaped(Protocol):
    @property
    def shape(self) -> Any: ...


Tensor = TypeVar("Tensor", bound=_Shaped)
"""An array of any framework."""
_Function = TypeVar("_Function", bound=Callable[..., Any])

plugin = _plugin.open("common_ops")
"""The plugin behind these functions, for its `available`, `report` and `load`."""
plugin._torch_namespace = "archload"

# Asking the plugin for an op as an attribute would search for its file.
_ops: dict[str, Any] = {}


def _op(function: _Function) -> _Function:
    """Publishes a function, and binds the op of its name."""
    __all__.append(function.__name__)
    _ops[function.__name__] = plugin.op(function.__name__)
    return function


def _setting(value: Any, unused: float, rows: Any) -> tuple[Any, Any]:
    """A tensor or a number, as the op's two arguments for it."""
    if isinstance(value, (int, float)) or not hasattr(value, "ndim"):
        return None, value
    if value.ndim > 0 or str(getattr(value, "device", "cpu")) != "cpu":
        return value, unused
    # One value in the CPU's memory serves any device. Reading it would break a compiled graph.
    torch = _imported.torch
    if torch is not None and torch.compiler.is_compiling():
        return torch.as_tensor(value, device=rows.device), unused
    return None, value.item()


def _random_seeds(logits: Any) -> Any:
    """None for what is no matrix of a known framework, which the op then refuses by name."""
    if getattr(logits, "ndim", 0) != 2:
        return None
    torch, cupy = _imported.torch, _imported.cupy
    rows, limit = logits.shape[0], 2**63 - 1
    if torch is not None and isinstance(logits, torch.Tensor):
        return torch.randint(limit, (rows,), device=logits.device)
    if cupy is not None and isinstance(logits, cupy.ndarray):
        with logits.device:
            return cupy.random.randint(limit, size=rows, dtype="int64")
    if hasattr(logits, "__array_interface__"):
        return _imported.numpy.random.randint(limit, size=rows, dtype="int64")
    return None


@_op
def rmsnorm(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
    cast_x_before_out_mul: bool = False,
) -> Tensor:
    """x * rsqrt(mean(x²) + eps) * weight, over the last axis. `out` may also come before `eps`."""
    if not isinstance(eps, float):
        eps, out = _sglang.eps_and_out(eps, out)
    if not cast_x_before_out_mul:
        return _ops["rmsnorm"](out, input, weight, eps, enable_pdl, constant_weights)
    normed = _ops["rmsnorm"](out, input, _sglang.ones_like(weight), eps, enable_pdl)
    normed *= weight
    return normed


@_op
def gemma_rmsnorm(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> Tensor:
    """rmsnorm with 1 + weight."""
    return _ops["gemma_rmsnorm"](out, input, weight, eps, enable_pdl, constant_weights)


@_op
def fused_add_rmsnorm(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
    cast_x_before_out_mul: bool = False,
) -> Any:
    """In place: residual gets input + residual, and input the rmsnorm of that sum, unrounded."""
    if cast_x_before_out_mul:
        _ops["fused_add_rmsnorm"](input, residual, _sglang.ones_like(weight), eps, enable_pdl)
        input *= weight  # type: ignore[operator]
        return None
    return _ops["fused_add_rmsnorm"](input, residual, weight, eps, enable_pdl, constant_weights)


@_op
def gemma_fused_add_rmsnorm(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> Any:
    """fused_add_rmsnorm with 1 + weight."""
    return _ops["gemma_fused_add_rmsnorm"](
        input, residual, weight, eps, enable_pdl, constant_weights
    )


@_op
def silu_and_mul(
    input: Tensor,
    out: Tensor | None = None,
    expert_ids: Tensor | None = None,
    expert_step: int = 1,
    *,
    enable_pdl: bool | None = None,
    **sorted_rows: Unpack[SortedRows],
) -> Tensor:
    """silu(first half) * second half, over the last axis. Rows of the expert -1 are skipped."""
    if expert_ids is None and not sorted_rows:
        return _ops["silu_and_mul"](out, input, enable_pdl)
    return _sglang.activate_rows(
        _ops["silu_and_mul"], input, out, expert_ids, expert_step, **sorted_rows
    )


@_op
def gelu_and_mul(
    input: Tensor,
    out: Tensor | None = None,
    expert_ids: Tensor | None = None,
    expert_step: int = 1,
    *,
    enable_pdl: bool | None = None,
    **sorted_rows: Unpack[SortedRows],
) -> Tensor:
    """silu_and_mul with the erf form of gelu."""
    if expert_ids is None and not sorted_rows:
        return _ops["gelu_and_mul"](out, input, enable_pdl)
    return _sglang.activate_rows(
        _ops["gelu_and_mul"], input, out, expert_ids, expert_step, **sorted_rows
    )


@_op
def gelu_tanh_and_mul(
    input: Tensor,
    out: Tensor | None = None,
    expert_ids: Tensor | None = None,
    expert_step: int = 1,
    *,
    enable_pdl: bool | None = None,
    **sorted_rows: Unpack[SortedRows],
) -> Tensor:
    """silu_and_mul with the tanh form of gelu."""
    if expert_ids is None and not sorted_rows:
        return _ops["gelu_tanh_and_mul"](out, input, enable_pdl)
    return _sglang.activate_rows(
        _ops["gelu_tanh_and_mul"], input, out, expert_ids, expert_step, **sorted_rows
    )


@_op
def activate_and_mul(
    gate: Tensor,
    up: Tensor,
    activation: str = "silu",
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
) -> Tensor:
    """activation(gate) * up, where the activation is "silu", "gelu" or "gelu_tanh"."""
    return _ops["activate_and_mul"](out, gate, up, activation, enable_pdl)


@_op
def apply_rotary_pos_emb(
    q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, *, enable_pdl: bool | None = None
) -> tuple[Tensor, Tensor]:
    """As in transformers: q and k, [batch, heads, tokens, size], rotated into new tensors."""
    return _ops["apply_rotary_pos_emb"](None, None, q, k, cos, sin, enable_pdl)


@_op
def rotary_embedding(
    positions: Tensor,
    query: Tensor,
    key: Tensor | None,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool = True,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> Any:
    """Rotates each head of query and key in place. A row of the cache is cosines, then sines."""
    return _ops["rotary_embedding"](
        positions, query, key, head_size, cos_sin_cache, is_neox, enable_pdl, constant_weights
    )


@_op
def apply_rope_with_cos_sin_cache_inplace(
    q: Tensor,
    k: Tensor,
    cos_sin_cache: Tensor,
    positions: Tensor,
    *,
    is_neox: bool,
    rope_dim: int = 0,
    fused_args: CacheArguments | None = None,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> Any:
    """Rotates q and k, [tokens, heads, size], with an fp32 table. `fused_args` adds the store."""
    if fused_args is None:
        return _ops["apply_rope_with_cos_sin_cache_inplace"](
            q, k, cos_sin_cache, positions, is_neox, rope_dim, enable_pdl, constant_weights
        )
    if rope_dim:
        _sglang.require_width(
            "apply_rope_with_cos_sin_cache_inplace", "rope_dim", rope_dim, cos_sin_cache
        )
    return qk_norm_rope_store(
        q,
        k,
        fused_args.value,
        cos_sin_cache,
        positions,
        is_neox=is_neox,
        k_cache=fused_args.k_buffer,
        v_cache=fused_args.v_buffer,
        indices=fused_args.cache_loc,
        enable_pdl=enable_pdl,
        constant_weights=constant_weights,
    )


@_op
def fused_inplace_qknorm(
    q: Tensor,
    k: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
    *,
    head_dim: int = 0,
) -> Any:
    """In place: the rmsnorm of every head of q and of k."""
    if head_dim:
        _sglang.require_width("fused_inplace_qknorm", "head_dim", head_dim, q)
    return _ops["fused_inplace_qknorm"](q, k, q_weight, k_weight, eps, enable_pdl, constant_weights)


@_op
def store_cache(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    indices: Tensor,
    *,
    row_bytes: int = 0,
    v_row_bytes: int = 0,
    num_split: int = 0,
    size_limit: int = 0,
    reserved_skip_index: int = 0,
    enable_pdl: bool | None = None,
) -> Any:
    """k_cache[indices[t]] = k[t], and so for v, but for tokens with the reserved index.

    As in SGLang, that is slot 0 unless you pass -1. `num_split` only tunes SGLang's kernel.
    """
    if row_bytes or v_row_bytes:
        _sglang.require_row_bytes("row_bytes", row_bytes, k)
        _sglang.require_row_bytes("v_row_bytes", v_row_bytes, v)
    if 0 < size_limit < k_cache.shape[0]:
        if is_jax_array(k_cache):  # whose slice is a copy
            _sglang.refuse("store_cache", size_limit=size_limit)
        k_cache, v_cache = k_cache[:size_limit], v_cache[:size_limit]  # type: ignore[index]
    return _ops["store_cache"](k, v, k_cache, v_cache, indices, reserved_skip_index, enable_pdl)


@_op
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
    reserved_skip_index: int = -1,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> Any:
    """The norm if there are weights, the rotation, and the store if there are caches, at once."""
    return _ops["qk_norm_rope_store"](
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


@_op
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
    return _ops["merge_state_v2"](v_merged, s_merged, v_a, s_a, v_b, s_b, enable_pdl)


@_op
def sgl_per_token_quant_fp8(
    input: Tensor, output_q: Tensor, output_s: Tensor, enable_pdl: bool | None = None
) -> Any:
    """Writes each row's scale, amax / 448, and its e4m3 codes."""
    return _ops["sgl_per_token_quant_fp8"](output_q, output_s, input, enable_pdl)


@_op
def fused_add_rmsnorm_quant_fp8(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    output_q: Tensor,
    output_s: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> Any:
    """fused_add_rmsnorm and sgl_per_token_quant_fp8 in one pass, leaving input alone."""
    return _ops["fused_add_rmsnorm_quant_fp8"](
        output_q, output_s, input, residual, weight, eps, enable_pdl, constant_weights
    )


@_op
def per_token_group_quant(
    input: Tensor,
    output_q: Tensor | None = None,
    output_s: Tensor | None = None,
    group_size: int = 128,
    scale_ue8m0: bool = False,
    fuse_silu_and_mul: bool = False,
    masked_m: Tensor | None = None,
    expected_m: int | None = None,
    *,
    out_dtype: Any = None,
    column_major_scales: bool = False,
    silu_and_mul_mode: str = "legacy",
    enable_pdl: bool | None = None,
    **sorted_rows: Unpack[SortedRows],
) -> tuple[Tensor, Tensor]:
    """The codes, e4m3 unless they are to be int8, and a scale for each group of values.

    With `scale_ue8m0`, allocated scales are int32, with four exponents each. `masked_m` gives the
    rows in use of each expert of [experts, rows, width].
    """
    _sglang.ignore_sorted_rows(**sorted_rows)
    if fuse_silu_and_mul and _sglang.rounds_once(silu_and_mul_mode):
        input, fuse_silu_and_mul = _ops["silu_and_mul"](None, input, enable_pdl), False
    codes, scales = output_q, output_s
    if out_dtype is not None:
        codes = _sglang.codes_for(input, fuse_silu_and_mul, codes, out_dtype)
    if scales is None and (scale_ue8m0 or column_major_scales):
        values_each = group_size * (2 if fuse_silu_and_mul else 1)
        scales = _sglang.scales_for(input, values_each, scale_ue8m0, column_major_scales)
    settings = group_size, scale_ue8m0, fuse_silu_and_mul, enable_pdl
    if masked_m is None or output_q is None or scales is None:
        return _ops["per_token_group_quant"](codes, scales, input, *settings)
    return _sglang.quantize_rows(
        _ops["per_token_group_quant"], output_q, scales, input, masked_m, settings
    )


@_op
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
) -> Any:
    """fused_add_rmsnorm and per_token_group_quant in one pass, leaving input alone."""
    return _ops["fused_add_rmsnorm_group_quant"](
        output_q, output_s, input, residual, weight, eps, group_size, enable_pdl, constant_weights
    )


@_op
def topk_softmax(
    topk_weights: Tensor,
    topk_ids: Tensor,
    gating_output: Tensor,
    renormalize: bool = False,
    moe_softcapping: float = 0.0,
    correction_bias: Tensor | None = None,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> Any:
    """Writes the k largest entries of each row's softmax, and their indices, largest first."""
    return _ops["topk_softmax"](
        topk_weights,
        topk_ids,
        gating_output,
        renormalize,
        moe_softcapping,
        correction_bias,
        enable_pdl,
        constant_weights,
    )


@_op
def topk_sigmoid(
    topk_weights: Tensor,
    topk_ids: Tensor,
    gating_output: Tensor,
    renormalize: bool = False,
    correction_bias: Tensor | None = None,
    enable_pdl: bool | None = None,
    constant_weights: bool = False,
) -> Any:
    """Writes the sigmoids and the indices of the k experts whose sigmoid plus bias is largest."""
    if isinstance(enable_pdl, float):  # some of SGLang's builds have two other arguments here
        _sglang.refuse("topk_sigmoid", num_fused_shared_experts=constant_weights)
        topk_sigmoid(topk_weights, topk_ids, gating_output, renormalize, correction_bias)
        topk_weights *= enable_pdl
        return None
    return _ops["topk_sigmoid"](
        topk_weights,
        topk_ids,
        gating_output,
        renormalize,
        correction_bias,
        enable_pdl,
        constant_weights,
    )


@_op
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
    **padding: Any,
) -> tuple[Tensor, Tensor]:
    """The fp32 weights and int32 ids of each token's best experts, from its best groups.

    Rows from the tensor `num_token_non_padded` on get the weight 0 and the id -1.
    """
    routed = _ops["moe_fused_gate"](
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
    return _sglang.without_padded_rows(*routed, **padding) if padding else routed


@_op
def moe_align_block_size(
    topk_ids: Tensor,
    num_experts: int,
    block_size: int,
    sorted_token_ids: Tensor,
    experts_ids: Tensor,
    num_tokens_post_pad: Tensor,
    cumsum_buffer: Tensor,
    pad_sorted_token_ids: bool = False,
    ignore_invalid_expert: bool = False,
    *,
    write_inactive_prefix_count: bool = False,
    map_invalid_experts_to_sentinel: bool = False,
    pad_expert_ids: bool = False,
    enable_pdl: bool | None = None,
) -> Any:
    """Sorts the entries of topk_ids by expert, in whole blocks. num_experts counts -1 as one."""
    if write_inactive_prefix_count or map_invalid_experts_to_sentinel or pad_expert_ids:
        _sglang.refuse(
            "moe_align_block_size",
            write_inactive_prefix_count=write_inactive_prefix_count,
            map_invalid_experts_to_sentinel=map_invalid_experts_to_sentinel,
            pad_expert_ids=pad_expert_ids,
        )
    return _ops["moe_align_block_size"](
        topk_ids,
        num_experts,
        block_size,
        sorted_token_ids,
        experts_ids,
        num_tokens_post_pad,
        cumsum_buffer,
        pad_sorted_token_ids,
        enable_pdl,
        ignore_invalid_expert,
    )


@_op
def moe_sum_reduce(
    input_tensor: Tensor,
    output_tensor: Tensor,
    routed_scaling_factor: float,
    enable_pdl: bool | None = None,
) -> Any:
    """Sums [tokens, k, width] over k, and multiplies by the factor."""
    return _ops["moe_sum_reduce"](output_tensor, input_tensor, routed_scaling_factor, enable_pdl)


@_op
def moe_sum(input_tensor: Tensor, output_tensor: Tensor, enable_pdl: bool | None = None) -> Any:
    """Sums [tokens, k, width] over k."""
    return _ops["moe_sum"](output_tensor, input_tensor, enable_pdl)


@_op
def top_k_renorm_probs(
    probs: Tensor,
    top_k: Tensor | int,
    is_deterministic: bool = True,
    enable_pdl: bool | None = None,
) -> Tensor:
    """Keeps each entry with fewer than k larger ones, and returns fp32 rows that sum to 1."""
    per_row, k = _setting(top_k, 0, probs)
    return _ops["top_k_renorm_probs"](None, probs, per_row, k, enable_pdl)


@_op
def top_p_renorm_probs(
    probs: Tensor,
    top_p: Tensor | float,
    is_deterministic: bool = True,
    enable_pdl: bool | None = None,
) -> Tensor:
    """Keeps each entry whose larger ones sum to less than p; returns fp32 rows that sum to 1."""
    per_row, p = _setting(top_p, 0.0, probs)
    return _ops["top_p_renorm_probs"](None, probs, per_row, p, enable_pdl)


@_op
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
    top_k_first: bool = False,
    enable_pdl: bool | None = None,
) -> Tensor:
    """Draws an int32 token for each row. Without seeds, the framework's generator supplies them.

    With `top_k_first`, top_p is a share of what top_k leaves, as in transformers and vLLM.
    """
    heats, heat = _setting(temperature, 1.0, logits)
    ks, k = _setting(top_k, 0, logits)
    ps, p = _setting(top_p, 1.0, logits)
    leasts, least = _setting(min_p, 0.0, logits)
    if seeds is None and heat != 0:
        seeds = _random_seeds(logits)
    return _ops["sample"](
        out,
        logits,
        seeds,
        positions,
        heat,
        k,
        p,
        least,
        heats,
        ks,
        ps,
        leasts,
        bitmask,
        enable_pdl,
        top_k_first,
    )


@_op
def apply_token_bitmask_inplace(
    logits: Tensor,
    bitmask: Tensor,
    indices: Tensor | list[int] | None = None,
    enable_pdl: bool | None = None,
) -> Any:
    """Sets the logits whose bit is 0 to -inf, in all rows or in those that indices names."""
    rows = None if indices is None else _sglang.indices_beside(logits, indices)
    return _ops["apply_token_bitmask_inplace"](logits, bitmask, rows, enable_pdl)


top_k_renorm_prob = top_k_renorm_probs
"""Its other name in SGLang."""
top_p_renorm_prob = top_p_renorm_probs
"""Its other name in SGLang."""
