"""archload.ops with each framework, against float64. The C++ suite covers the kernels' corners."""

import inspect
import math
from types import SimpleNamespace

import numpy as np
import pytest

import archload
from archload import ops


@pytest.fixture(params=["numpy", "torch-cpu", "torch-cuda", "cupy"])
def framework(request):
    """`put` copies a NumPy array to the framework, and `get` brings a tensor back."""
    if request.param == "numpy":
        return SimpleNamespace(put=np.array, get=np.array)
    if request.param == "cupy":
        cupy = request.getfixturevalue("cupy")
        return SimpleNamespace(put=cupy.array, get=cupy.asnumpy)
    device = request.param.removeprefix("torch-")
    torch = request.getfixturevalue("torch" if device == "cpu" else "cuda_torch")
    return SimpleNamespace(
        put=lambda array: torch.tensor(array, device=device), get=lambda x: x.cpu().numpy()
    )


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def norm(x, weight, eps):
    return x / np.sqrt(np.mean(x.astype(float) ** 2, -1, keepdims=True) + eps) * weight


def softmax(x):
    powers = np.exp(x.astype(float))
    return powers / powers.sum(-1, keepdims=True)


SIGNATURES = {
    "rmsnorm gemma_rmsnorm": "input, weight, eps=1e-06, out=None",
    "fused_add_rmsnorm gemma_fused_add_rmsnorm": "input, residual, weight, eps=1e-06",
    "silu_and_mul gelu_and_mul gelu_tanh_and_mul": "input, out=None",
    "rotary_embedding": "positions, query, key, head_size, cos_sin_cache, is_neox=True",
    "sgl_per_token_quant_fp8": "input, output_q, output_s",
    "topk_softmax": (
        "topk_weights, topk_ids, gating_output, renormalize=False, moe_softcapping=0.0, "
        "correction_bias=None"
    ),
    "merge_state_v2": "v_a, s_a, v_b, s_b, v_merged=None, s_merged=None",
    "top_k_renorm_probs top_k_renorm_prob": "probs, top_k, is_deterministic=True",
    "top_p_renorm_probs top_p_renorm_prob": "probs, top_p, is_deterministic=True",
    "fused_add_rmsnorm_quant_fp8": "input, residual, weight, output_q, output_s, eps=1e-06",
    "apply_rope_with_cos_sin_cache_inplace": (
        "q, k, cos_sin_cache, positions, *, is_neox, rope_dim=0"
    ),
    "fused_inplace_qknorm": "q, k, q_weight, k_weight, eps=1e-06",
    "store_cache": "k, v, k_cache, v_cache, indices, *, reserved_skip_index=0",
    "qk_norm_rope_store": (
        "q, k, v, cos_sin_cache, positions, *, is_neox=True, q_weight=None, k_weight=None, "
        "eps=1e-06, k_cache=None, v_cache=None, indices=None, reserved_skip_index=-1"
    ),
    "per_token_group_quant": (
        "input, output_q=None, output_s=None, group_size=128, scale_ue8m0=False, "
        "fuse_silu_and_mul=False, *, column_major_scales=False"
    ),
    "fused_add_rmsnorm_group_quant": (
        "input, residual, weight, output_q, output_s, eps=1e-06, group_size=128"
    ),
    "moe_fused_gate": (
        "scores, bias, topk, scoring_func='sigmoid', num_fused_shared_experts=0, renormalize=True, "
        "routed_scaling_factor=1.0, apply_routed_scaling_factor_on_output=False, "
        "moe_softcapping=0.0, num_expert_group=1, topk_group=1"
    ),
    "topk_sigmoid": (
        "topk_weights, topk_ids, gating_output, renormalize=False, correction_bias=None"
    ),
    "moe_align_block_size": (
        "topk_ids, num_experts, block_size, sorted_token_ids, experts_ids, num_tokens_post_pad, "
        "cumsum_buffer, pad_sorted_token_ids=False"
    ),
    "moe_sum_reduce": "input_tensor, output_tensor, routed_scaling_factor",
    "moe_sum": "input_tensor, output_tensor",
    "sample": (
        "logits, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0, *, seeds=None, positions=None, "
        "bitmask=None, out=None"
    ),
    "apply_token_bitmask_inplace": "logits, bitmask, indices=None",
}


def test_every_op_has_a_function_that_keeps_its_released_parameters():
    for names, released in SIGNATURES.items():
        expected = inspect.signature(eval(f"lambda {released}: 0")).parameters.values()
        for name in names.split():
            found = inspect.signature(getattr(ops, name)).parameters
            for place, parameter in enumerate(expected):
                assert found[parameter.name].replace(annotation=parameter.empty) == parameter
                assert parameter.kind is parameter.KEYWORD_ONLY or [*found][place] == parameter.name
            assert found["enable_pdl"].default is None
    assert {info.name for info in ops.plugin.ops()} <= set(ops.__all__)


@pytest.mark.parametrize(("op", "offset"), [(ops.rmsnorm, 0), (ops.gemma_rmsnorm, 1)])
def test_norms(framework, op, offset):
    x, weight = normal(5, 3, 67), normal(67, seed=1)
    tensors = framework.put(x), framework.put(weight)
    made = op(*tensors)
    assert type(made) is type(tensors[0])
    assert_close(framework.get(made), norm(x, offset + weight, 1e-6))
    assert op(*tensors, eps=0.5, out=made, enable_pdl=False) is made
    assert_close(framework.get(made), norm(x, offset + weight, 0.5))


@pytest.mark.parametrize(
    ("op", "offset"), [(ops.fused_add_rmsnorm, 0), (ops.gemma_fused_add_rmsnorm, 1)]
)
def test_fused_norms(framework, op, offset):
    x, residual, weight = normal(5, 64), normal(5, 64, seed=1), normal(64, seed=2)
    tensors = [framework.put(each) for each in (x, residual, weight)]
    op(*tensors, 0.5)
    assert_close(framework.get(tensors[0]), norm(x + residual, offset + weight, 0.5))
    assert_close(framework.get(tensors[1]), x + residual)


@pytest.mark.parametrize(
    ("op", "gate"),
    [
        (ops.silu_and_mul, lambda x: 1 / (1 + math.exp(-x))),
        (ops.gelu_and_mul, lambda x: (1 + math.erf(x / 2**0.5)) / 2),
        (
            ops.gelu_tanh_and_mul,
            lambda x: (1 + math.tanh(0.7978845608 * (x + 0.044715 * x**3))) / 2,
        ),
    ],
)
def test_gated_activations(framework, op, gate):
    x = normal(2, 3, 70)
    expected = x[..., :35] * np.vectorize(gate)(x[..., :35].astype(float)) * x[..., 35:]
    assert_close(framework.get(op(framework.put(x))), expected)
    out = framework.put(np.zeros((2, 3, 35), np.float32))
    assert op(framework.put(x), out) is out
    assert_close(framework.get(out), expected)


@pytest.mark.parametrize("is_neox", [True, False])
def test_rotary_embedding(framework, is_neox):
    positions, heads, cache = np.array([3, 0, 7]), normal(3, 2, 16), normal(8, 8, seed=1)
    first, second = (np.s_[:4], np.s_[4:8]) if is_neox else (np.s_[:8:2], np.s_[1:8:2])
    cos, sin = np.split(cache[positions, None], 2, -1)
    expected = heads.copy()
    expected[..., first] = heads[..., first] * cos - heads[..., second] * sin
    expected[..., second] = heads[..., second] * cos + heads[..., first] * sin
    positions, cache = framework.put(positions), framework.put(cache)
    query, key, alone = (framework.put(heads) for _ in range(3))
    ops.rotary_embedding(positions, query, key, 16, cache, is_neox)
    ops.rotary_embedding(positions, alone, None, 16, cache, is_neox=is_neox)
    for rotated in query, key, alone:
        assert_close(framework.get(rotated), expected)


def test_the_ops_that_transformers_takes(framework):
    q, k, cos, sin = (
        normal(*shape) for shape in [(2, 3, 5, 8), (2, 1, 5, 8), (1, 5, 8), (2, 5, 8)]
    )
    rotated = ops.apply_rotary_pos_emb(*map(framework.put, (q, k, cos, sin)))
    for got, heads in zip(rotated, (q, k), strict=True):
        partners = np.concatenate([-heads[..., 4:], heads[..., :4]], -1)
        assert_close(framework.get(got), heads * cos[:, None] + partners * sin[:, None])
    product = ops.activate_and_mul(framework.put(q), framework.put(2 * q))
    assert_close(framework.get(product), q / (1 + np.exp(-q)) * 2 * q)


def test_topk_softmax(framework):
    logits, bias = normal(6, 20), normal(20, seed=1)
    weights, ids = (framework.put(np.zeros((6, 3), dtype)) for dtype in (np.float32, np.int32))
    ops.topk_softmax(weights, ids, framework.put(logits), True, 2.0, framework.put(bias))
    probs = softmax(2 * np.tanh(logits / 2) + bias)
    best = np.argsort(-probs)[:, :3]
    kept = np.take_along_axis(probs, best, 1)
    assert framework.get(ids).tolist() == best.tolist()
    assert_close(framework.get(weights), kept / kept.sum(1, keepdims=True))


def test_merge_state_v2(framework):
    v_a, s_a, v_b, s_b = (
        normal(4, 2, 8),
        normal(4, 2),
        normal(4, 2, 8, seed=1),
        normal(4, 2, seed=2),
    )
    tensors = [framework.put(each) for each in (v_a, s_a, v_b, s_b)]
    v, s = ops.merge_state_v2(*tensors)
    total = np.logaddexp(s_a, s_b)
    share = np.exp(s_a - total)[..., None]
    assert_close(framework.get(v), share * v_a + (1 - share) * v_b)
    assert_close(framework.get(s), total)
    again = ops.merge_state_v2(*tensors, v_merged=v, s_merged=s)
    assert again[0] is v
    assert again[1] is s


@pytest.mark.parametrize(
    ("op", "scalar", "per_row"),
    [
        (ops.top_k_renorm_probs, 2, np.array([2, 1], np.int32)),
        (ops.top_p_renorm_probs, 0.6, np.array([0.6, 0.3], np.float32)),
    ],
)
def test_renormalisation(framework, op, scalar, per_row):
    probs = framework.put(np.array([[0.0625, 0.5, 0.1875, 0.25]] * 2, np.float16))
    two, one = [0, 2 / 3, 0, 1 / 3], [0, 1, 0, 0]
    assert framework.get(op(probs, scalar)).dtype == np.float32
    assert_close(framework.get(op(probs, scalar)), np.array([two, two]))
    assert_close(framework.get(op(probs, framework.put(per_row))), np.array([two, one]))
    single = framework.put(np.array(scalar, per_row.dtype))
    assert_close(framework.get(op(probs, single, is_deterministic=False)), np.array([two, two]))


@pytest.mark.parametrize("fused", [True, False])
def test_norm_rotation_and_store(framework, fused):
    qkv, table, weights = normal(3, 6, 16), normal(8, 16, seed=1), normal(2, 16, seed=2)
    positions, slots = np.array([3, 0, 7], np.int32), np.array([2, 0, 1])
    expected = qkv.copy()
    x, y = np.split(norm(qkv[:, :4], weights.repeat(2, 0), 0.5), 2, -1)
    cos, sin = np.split(table[positions, None], 2, -1)
    expected[:, :4] = np.concatenate([x * cos - y * sin, y * cos + x * sin], -1)

    qkv, table, weights, positions, slots = map(
        framework.put, (qkv, table, weights, positions, slots)
    )
    q, k, v = qkv[:, :2], qkv[:, 2:4], qkv[:, 4:]
    caches = framework.put(np.zeros((2, 3, 32), np.float32))
    if fused:
        ops.qk_norm_rope_store(
            q,
            k,
            v,
            table,
            positions,
            q_weight=weights[0],
            k_weight=weights[1],
            eps=0.5,
            k_cache=caches[0],
            v_cache=caches[1],
            indices=slots,
            constant_weights=True,
        )
    else:
        ops.fused_inplace_qknorm(q, k, weights[0], weights[1], 0.5)
        ops.apply_rope_with_cos_sin_cache_inplace(q, k, table, positions, is_neox=True)
        ops.store_cache(k, v, caches[0], caches[1], slots)
    assert_close(framework.get(qkv), expected)
    assert_close(
        framework.get(caches)[:, 1:], expected[[2, 0], 2:].reshape(2, 2, 32).swapaxes(0, 1)
    )
    # Only the function that has SGLang's name keeps slot 0 free.
    assert_close(framework.get(caches)[:, 0], expected[1, 2:].reshape(2, 32) * fused)


def test_group_quantisation(framework):
    x, residual, weight = normal(5, 64), normal(5, 64, seed=1), normal(64, seed=2)
    codes = framework.put(np.zeros((5, 64), np.int8))

    def assert_quantised(scales, values):
        assert_close(framework.get(scales), abs(values).reshape(5, 2, 32).max(-1) / 127)
        assert (
            abs(framework.get(codes) - values / framework.get(scales).repeat(32, 1)).max() < 0.501
        )

    for column_major in False, True:
        given, scales = ops.per_token_group_quant(
            framework.put(x), codes, None, 32, column_major_scales=column_major
        )
        assert given is codes
        assert_quantised(scales, x)
    ops.fused_add_rmsnorm_group_quant(
        *map(framework.put, (x, residual, weight)), codes, scales, 0.5, 32
    )
    assert_quantised(scales, norm(x + residual, weight, 0.5))


def test_group_quantisation_allocates_as_deepgemm_takes_it(torch, device):
    x = torch.randn(5, 1024, device=device)
    codes, scales = ops.per_token_group_quant(x, fuse_silu_and_mul=True, column_major_scales=True)
    assert (codes.dtype, scales.shape, scales.stride()) == (torch.float8_e4m3fn, (5, 4), (1, 8))
    restored = codes.float() * scales.repeat_interleave(128, 1)
    torch.testing.assert_close(restored, ops.silu_and_mul(x), rtol=0.07, atol=1e-3)


def test_sigmoid_routing(framework):
    scores, bias = (
        np.array([[3, -9, 1, 2, 0, 0]], np.float32),
        np.array([0, 0, 0, 0, 0, 0.1], np.float32),
    )
    sigmoids = 1 / (1 + np.exp(-scores))
    scores, bias = framework.put(scores), framework.put(bias)
    weights, ids = ops.moe_fused_gate(scores, bias, 4, "sigmoid", 1, False, 2.0, False, 0.0, 3, 2)
    assert framework.get(ids).tolist() == [[3, 2, 5, 6]]
    assert_close(framework.get(weights), np.array([[*sigmoids[0, [3, 2, 5]], 0.5]]))
    ops.topk_sigmoid(weights, ids, scores, correction_bias=bias)
    assert framework.get(ids).tolist() == [[0, 3, 2, 5]]
    assert_close(framework.get(weights), sigmoids[:, [0, 3, 2, 5]])


def test_sorting_and_summing_by_expert(framework):
    outputs = [framework.put(np.zeros(size, np.int32)) for size in (8, 4, 1, 5)]
    ops.moe_align_block_size(
        framework.put(np.array([[2, 0], [2, -1]], np.int32)), 4, 2, *outputs, True
    )
    assert [framework.get(each).tolist() for each in outputs[:3]] == [
        [3, 4, 1, 4, 0, 2, 4, 4],
        [-1, 0, 2, 0],
        [6],
    ]
    parts, out = normal(3, 4, 8), framework.put(normal(3, 8))
    ops.moe_sum(framework.put(parts), out)
    assert_close(framework.get(out), parts.sum(1))
    ops.moe_sum_reduce(framework.put(parts), out, 2.5)
    assert_close(framework.get(out), 2.5 * parts.sum(1))


def test_sample_draws_by_its_seeds_or_else_at_random(framework):
    logits = framework.put(np.zeros((64, 4), np.float32))
    # Seed 42 hashes columns 0 to 3 to 6f610fe4, 6ac7e06f, cbf026b1 and c9ad18ae.
    seeds = framework.put(np.full(64, 42))
    tokens = ops.sample(logits, seeds=seeds)
    assert (framework.get(tokens).dtype, set(framework.get(tokens))) == (np.int32, {2})
    assert (
        ops.sample(logits, seeds=seeds, positions=framework.put(np.arange(64)), out=tokens)
        is tokens
    )
    assert set(framework.get(tokens)) == {0, 1, 2, 3}
    assert (framework.get(ops.sample(logits)) != framework.get(ops.sample(logits))).any()


def test_a_mask_with_a_word_for_each_token_is_refused():
    logits, mask = np.zeros((4, 40), np.float32), np.ones((4, 40), np.int32)
    with pytest.raises(archload.InvalidArgumentError, match=r"'bitmask' must have 2 words"):
        ops.sample(logits, 0.0, bitmask=mask)
    with pytest.raises(archload.InvalidArgumentError, match=r"'bitmask' must have 2 words"):
        ops.apply_token_bitmask_inplace(logits, mask)
    assert not logits.any()


def test_sample_takes_settings_per_row_and_a_bitmask(framework):
    logits, mask = (
        framework.put(np.tile(np.float32([0, 0.2, 0.1, 0.3]), (64, 1))),
        framework.put(np.full((64, 1), 7, np.int32)),
    )
    for name, value, dtype in [
        ("temperature", 0, "f4"),
        ("top_k", 1, "i8"),
        ("top_p", 0.1, "f4"),
        ("min_p", 0.95, "f4"),
    ]:
        for setting in value, framework.put(np.full(64, value, dtype)):
            assert set(framework.get(ops.sample(logits, **{name: setting}, bitmask=mask))) == {1}
    ops.apply_token_bitmask_inplace(logits, mask, framework.put(np.array([5])))
    assert np.argwhere(np.isinf(framework.get(logits))).tolist() == [[5, 3]]


def test_numpy_arrays_of_bf16_and_fp8_work():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    x = np.array([[1, -2, 7]], ml_dtypes.bfloat16)
    codes, scales = np.zeros((1, 3), ml_dtypes.float8_e4m3fn), np.zeros(1, np.float32)
    ops.sgl_per_token_quant_fp8(x, codes, scales)
    assert (codes.astype(float).tolist(), scales.tolist()) == ([[64, -128, 448]], [1 / 64])
    codes.flags.writeable = False
    with pytest.raises(archload.InvalidArgumentError, match="'output_q' is read-only"):
        ops.sgl_per_token_quant_fp8(x, codes, scales)


def test_zero_rows_succeed(framework):
    out = ops.rmsnorm(framework.put(normal(0, 8)), framework.put(normal(8)))
    assert tuple(out.shape) == (0, 8)


def test_an_output_is_dense_even_when_the_input_is_broadcast():
    x = np.broadcast_to(normal(8), (3, 8))
    assert_close(ops.rmsnorm(x, x[0]), norm(x, x[0], 1e-6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.rmsnorm(normal(2, 8), normal(7)), "rmsnorm: 'weight'"),
        (lambda: ops.rmsnorm([1.0], normal(1)), "rmsnorm: 'input' must be Tensor"),
        (lambda: ops.rmsnorm(np.float32(1), normal(1)), "rmsnorm: '"),
        (lambda: ops.silu_and_mul(normal(2, 7)), "silu_and_mul: 'input' must have an even"),
        (lambda: ops.top_k_renorm_probs(normal(2, 7), 1.5), "top_k_renorm_probs: 'top_k'"),
    ],
)
def test_errors_name_the_op_and_the_argument(call, message):
    with pytest.raises(archload.InvalidArgumentError, match=f"^common_ops.{message}"):
        call()
