"""The calls that SGLang 1.0.1's runtime makes, given to archload.ops."""

import ast
import importlib.util
import inspect
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import archload
from archload import ops

# Other functions than ours, which have the same names. The docs list them.
NAMESAKES = ("inkling_moe", "minimax_m3_rmsnorm")


def calls_in(source):
    tree, names = ast.parse(source), {}
    for node in ast.walk(tree):
        module = (isinstance(node, ast.ImportFrom) and node.module) or ""
        if module.startswith(("sgl_kernel", "sglang.kernels")) and not module.endswith(NAMESAKES):
            names |= {each.asname or each.name: each.name for each in node.names}
    for node in ast.walk(tree):
        name = isinstance(node, ast.Call) and names.get(getattr(node.func, "id", None))
        if name in ops.__all__:
            yield name, node


def test_every_call_in_sglangs_source_binds():
    spec = importlib.util.find_spec("sglang")
    if spec is None:
        pytest.skip("needs `pip install --no-deps sglang==1.0.1`")
    root = Path(spec.submodule_search_locations[0])
    bound, refused = 0, []
    for path in root.rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        if path.is_relative_to(root / "test") or not any(f"{n}(" in source for n in ops.__all__):
            continue
        for name, call in calls_in(source):
            keywords = {each.arg: None for each in call.keywords if each.arg}
            try:
                inspect.signature(getattr(ops, name)).bind(*call.args, **keywords)
                bound += 1
            except TypeError as error:
                refused.append((name, str(error)))
    assert bound >= 78
    # On Intel's GPUs, the name belongs to a function that takes the groups third and fourth.
    assert set(refused) == {("moe_fused_gate", "multiple values for argument 'scoring_func'")}


@pytest.fixture
def random(torch, device):
    torch.manual_seed(0)
    return lambda *shape: torch.randn(shape, dtype=torch.bfloat16, device=device)


def test_norms_that_round_before_the_weight(torch, random):
    x, residual, weight, out = random(3, 64), random(3, 64), random(64), random(3, 64)
    plain = ops.rmsnorm(x, weight, 0.5)
    assert ops.rmsnorm(x, weight, out, 0.5) is out
    assert out.equal(plain)
    ops.rmsnorm(x, weight, out, 0.5, cast_x_before_out_mul=True)
    assert out.equal(ops.rmsnorm(x, torch.ones_like(weight), 0.5) * weight)
    assert not out.equal(plain)
    total = x.float() + residual
    ops.fused_add_rmsnorm(x, residual, weight, 0.5, cast_x_before_out_mul=True)
    assert residual.equal(total.bfloat16())
    assert x.equal(ops.rmsnorm(total, torch.ones_like(total[0]), 0.5).bfloat16() * weight)


def test_activations_skip_the_rows_of_no_expert(torch, random):
    x, out = random(5, 64), random(5, 32)
    expected = ops.gelu_and_mul(x)
    expected[2:4] = out[2:4]
    experts = torch.tensor([3, -1, 0], dtype=torch.int32, device=x.device)
    assert ops.gelu_and_mul(x, out, expert_ids=experts, expert_step=2, num_valid_tokens=5) is out
    assert out.equal(expected)
    assert ops.gelu_and_mul(x, None, False).equal(ops.gelu_and_mul(x))
    with pytest.raises(TypeError, match="use_interleaved"):
        ops.silu_and_mul(x, use_interleaved=False)


def test_norm_rotation_and_store(torch, random):
    q, k, v, table = random(2, 4, 64), random(2, 2, 64), random(2, 128), random(4, 64).float()
    places, caches = torch.tensor([0, 2], device=q.device), random(2, 4, 128)
    expected = [each.clone() for each in (q, k, caches)]
    ops.apply_rope_with_cos_sin_cache_inplace(*expected[:2], table, places, is_neox=True)
    expected[2][:, places] = torch.stack([expected[1].flatten(1), v])
    store = SimpleNamespace(value=v, k_buffer=caches[0], v_buffer=caches[1], cache_loc=places)
    ops.apply_rope_with_cos_sin_cache_inplace(q, k, table, places, is_neox=True, fused_args=store)
    torch.testing.assert_close([q, k, caches], expected, rtol=0, atol=0)

    ops.store_cache(v, v, *caches, places, row_bytes=256, v_row_bytes=256, size_limit=3)
    assert caches[0, 2].equal(v[1])
    assert caches[0, 0].equal(k[0].flatten())
    weight = random(64)
    ops.fused_inplace_qknorm(q=q, k=k, q_weight=weight, k_weight=weight, head_dim=64, eps=0.5)
    torch.testing.assert_close(q, ops.rmsnorm(expected[0], weight, 0.5))


def test_scales_are_allocated_as_sglang_does(torch, random):
    x = random(3, 5, 640)
    _, powers = ops.per_token_group_quant(x, None, x.new_empty(3, 5, 5).float(), 128, True)
    for column_major, strides in (False, (10, 2, 1)), (True, (16, 1, 8)):
        _, scales = ops.per_token_group_quant(x, scale_ue8m0=True, column_major_scales=column_major)
        assert (scales.dtype, scales.shape, scales.stride()) == (torch.int32, (3, 5, 2), strides)
        exponents = scales.contiguous().view(torch.uint8)[..., :5]
        assert (exponents.float() - 127).exp2().equal(powers)
    codes, scales = ops.per_token_group_quant(x, out_dtype=torch.int8)
    assert (codes.dtype, int(codes.max())) == (torch.int8, 127)


def test_quantisation_of_some_rows_and_with_one_rounding(torch, random):
    x = random(2, 3, 512)
    expected = ops.per_token_group_quant(ops.silu_and_mul(x))
    codes, scales = (torch.zeros_like(each) for each in expected)
    counts = torch.tensor([1, 3], dtype=torch.int32, device=x.device)
    ops.per_token_group_quant(
        x, codes, scales, 128, fuse_silu_and_mul=True, masked_m=counts, silu_and_mul_mode="dense"
    )
    for got, wanted in zip((codes.float(), scales), (e.float() for e in expected), strict=True):
        wanted[0, 1:] = 0
        assert got.equal(wanted)


def test_routing_of_padded_rows_and_with_a_scale(torch, random):
    scores, bias = random(3, 16).float(), random(16)
    weights, ids = ops.moe_fused_gate(scores, bias, 2)
    count = torch.tensor(2, dtype=torch.int32, device=scores.device)
    padded = ops.moe_fused_gate(scores, bias, 2, num_token_non_padded=count, packed_out=None)
    assert padded[0].tolist() == [*weights[:2].tolist(), [0, 0]]
    assert padded[1].tolist() == [*ids[:2].tolist(), [-1, -1]]
    ops.topk_sigmoid(*padded, scores, True, bias, 2.5, 0)
    torch.testing.assert_close(padded, (2.5 * weights, ids))


def test_the_ninth_argument_of_moe_align_ignores_padding():
    order, experts, total, scratch = (np.zeros(size, np.int32) for size in (12, 4, 1, 4))
    ids = np.array([[-1, 0], [1, -1]], np.int64)
    ops.moe_align_block_size(ids, 3, 4, order, experts, total, scratch, True, True)
    assert (order[:8].tolist(), experts[:2].tolist(), total[0]) == (
        [1, 4, 4, 4, 2, 4, 4, 4],
        [0, 1],
        8,
    )


def test_masks_of_a_vector_of_listed_rows_and_of_padded_logits(torch, device):
    mask = torch.full((2, 1), -2, dtype=torch.int32, device=device)
    logits = torch.zeros(2, 96, device=device)
    ops.apply_token_bitmask_inplace(logits, mask, [])
    ops.apply_token_bitmask_inplace(logits, mask, [1])
    assert logits.nonzero().tolist() == [[1, 0]]
    ops.apply_token_bitmask_inplace(logits[0], mask[0])
    assert logits.nonzero().tolist() == [[0, 0], [1, 0]]


def test_what_has_no_meaning_here_is_refused_by_name():
    x, heads, at = np.ones((2, 128), "f"), np.ones((2, 2, 64), "f"), np.array([1, 2])
    pools, sort = np.zeros((2, 4, 128), "f"), np.zeros((4, 16), np.int32)
    for name, call in {
        "head_dim": lambda: ops.fused_inplace_qknorm(heads, heads, x, x, head_dim=32),
        "v_row_bytes": lambda: ops.store_cache(x, x, *pools, at, v_row_bytes=256),
        "indices": lambda: ops.store_cache(x, x, *pools, at, size_limit=2),
        "out_dtype": lambda: ops.per_token_group_quant(x, out_dtype=np.uint8),
        "pad_expert_ids": lambda: ops.moe_align_block_size(at, 4, 2, *sort, pad_expert_ids=True),
        "packed_out": lambda: ops.moe_fused_gate(x, None, 2, packed_out=sort),
        "scoring_func": lambda: ops.moe_fused_gate(x, None, 2, "sqrtsoftplus"),
        "num_fused_shared_experts": lambda: ops.topk_sigmoid(x, sort, x, True, None, 1.0, 1),
    }.items():
        with pytest.raises(archload.InvalidArgumentError, match=f"'{name}'"):
            call()
    assert not pools.any()
