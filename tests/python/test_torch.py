"""PyTorch's tensors, custom ops and compiler, on the CPU and the GPU."""

import pytest

import archload
from archload import ops
from support import run_python, seen_by


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_results_match_pytorch(torch, device, dtype):
    functional = torch.nn.functional
    dtype = getattr(torch, dtype)
    x = torch.randn(33, 1100, device=device, dtype=dtype)[:, 3:1027]
    weight = torch.nn.Parameter(torch.randn(1024, device=device, dtype=dtype))
    gate, up = x.float().chunk(2, -1)
    for actual, expected in [
        (ops.rmsnorm(x, weight), functional.rms_norm(x.float(), [1024], weight.float(), 1e-6)),
        (ops.silu_and_mul(x), functional.silu(gate) * up),
        (ops.gelu_and_mul(x), functional.gelu(gate) * up),
        (ops.gelu_tanh_and_mul(x), functional.gelu(gate, approximate="tanh") * up),
    ]:
        torch.testing.assert_close(actual, expected.to(dtype))


def test_quantisation_matches_pytorch(torch, device):
    x, residual = torch.randn(2, 9, 256, device=device)
    weight = torch.randn(256, device=device)
    codes = torch.empty_like(x, dtype=torch.float8_e4m3fn)
    scales = torch.empty(9, 1, device=device)

    ops.sgl_per_token_quant_fp8(x, codes, scales)
    torch.testing.assert_close(scales, x.abs().amax(1, keepdim=True) / 448)
    assert torch.equal(codes.float(), (x * (1 / scales)).clamp(-448, 448).to(codes.dtype).float())

    total = x + residual
    ops.fused_add_rmsnorm_quant_fp8(x, residual, weight, codes, scales, 0.5)
    assert torch.equal(residual, total)
    normed = torch.nn.functional.rms_norm(total, [256], weight, 0.5)
    torch.testing.assert_close(codes.float() * scales, normed, rtol=0.07, atol=1e-3)


@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
def test_tensors_and_scratch_are_pytorchs_own(torch, device, probe):
    x = torch.zeros(8, device=device)[3:]
    with torch.profiler.profile(profile_memory=True) as profile:
        probe.observe(x, scratch=3 << 20)
    assert seen_by(probe).data == x.data_ptr()
    events = profile.profiler.kineto_results.events()
    assert any(
        each.nbytes() >= 3 << 20 and each.device_type().name == device.upper() for each in events
    )
    with pytest.raises(archload.OutOfMemoryError, match=r"could not get .*: .*allocate"):
        probe.observe(x, scratch=1 << 58)


def test_tensors_without_plain_memory_are_refused(torch, probe):
    conjugate = torch.ones(2, 2, dtype=torch.complex64).conj()
    with pytest.raises(archload.InvalidArgumentError, match="'input' cannot be passed"):
        probe.observe(torch.eye(2).to_sparse())
    for tensor in conjugate, conjugate.imag, torch.eye(2).to_sparse(), torch.ones(2, device="meta"):
        with pytest.raises(archload.InvalidArgumentError, match="'input' cannot be passed"):
            probe.observe.tracked(False)(tensor)


def test_an_older_pytorch_gets_a_clear_message(torch):
    code = """
        import pytest, torch
        torch.__version__ = type(torch.__version__)("2.9.1")
        with pytest.raises(archload.UnusableError, match="needs PyTorch 2.11 or later.* is 2.9.1"):
            archload.ops.rmsnorm(torch.ones(1, 4), torch.ones(4))
    """
    run_python(code)


@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
def test_whatever_watches_pytorch_sees_an_op(torch, probe):
    from torch.utils._python_dispatch import TorchDispatchMode

    seen = []

    def note(self, function, types, args=(), kwargs=None):
        seen.append(str(function))
        return function(*args, **kwargs or {})

    x = torch.zeros(4)
    for base, method in (
        (torch.overrides.TorchFunctionMode, "function"),
        (TorchDispatchMode, "dispatch"),
    ):
        with type("Mode", (base,), {f"__torch_{method}__": note})():
            probe.observe(x, x)
        assert sum(".observe" in name for name in seen) == 1
        seen.clear()
    with torch.profiler.profile() as profile:
        probe.observe(x, x)
    assert any(event.name.endswith("::observe") for event in profile.events())


def test_a_subclass_gets_results_of_its_own_type(torch):
    class Mine(torch.Tensor):
        pass

    assert type(ops.rmsnorm(torch.ones(1, 4).as_subclass(Mine), torch.ones(4))) is Mine


def test_a_rule_for_the_registered_op_holds_for_every_call(torch, training_root):
    plugin = archload.open("training_ops", roots=training_root, strict=False, precise=True)
    archload.torch.register(plugin, "archload_training_ops")
    torch.library.register_autocast("archload_training_ops::show_stride", "cpu", torch.float32)
    with torch.autocast("cpu"):
        assert plugin.show_stride(torch.ones(2, dtype=torch.bfloat16)).dtype == torch.float32


def test_errors_are_the_same_when_a_call_is_watched(torch, probe, returning):
    x = torch.ones(4)
    with torch.autocast("cpu"):
        with pytest.raises(archload.OpFailedError, match=r"probe\.explode: as asked"):
            probe.explode(x)
        for wrong in None, "text", 2:
            with pytest.raises(archload.InvalidArgumentError, match="'b' must be Tensor"):
                returning.product(x, wrong)
        assert returning.product(x, x.numpy(), x.numpy()[0] * 3).tolist() == [3] * 4
        assert returning.full(x, (1,), 2, "f64").dtype == torch.float64


def test_a_distributed_tensor_gets_the_remedy(torch):
    code = """
        import pytest, torch
        from torch.distributed.tensor import DTensor, Replicate, init_device_mesh
        from torch.testing._internal.distributed.fake_pg import FakeStore
        torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
        mesh = init_device_mesh("cpu", (2,))
        for mode in torch.enable_grad, torch.inference_mode:
            with mode(), pytest.raises(archload.InvalidArgumentError, match=r"'input' .* to_local"):
                x, weight = (DTensor.from_local(torch.ones(8), mesh, [Replicate()]) for _ in "xw")
                archload.ops.rmsnorm(x, weight)
    """
    run_python(code)


def test_registration_keeps_keywords_and_defaults(torch, probe):
    registered = archload.torch.register(probe)
    assert registered is torch.ops.probe
    out = torch.zeros(5, dtype=torch.float64)
    registered.echo(out, 3)
    assert out.tolist() == [3, 0.5, 1, 5, -1]
    registered.echo(out, maybe=7, count=1, flag=False)
    assert out.tolist() == [1, 0.5, 0, 5, 7]
    registered.awkward(out, 2.5)
    assert out[0] == 2.5
    registered.observe(out)
    assert seen_by(probe).data == out.data_ptr()
    registered.tick(on="cpu")
    assert seen_by(probe).data == 0


def test_registering_twice_is_harmless_and_conflicts_are_named(torch, probe_root):
    first = archload.torch.register(archload.open("probe", roots=probe_root), "mine")
    assert archload.torch.register(archload.open("probe", roots=probe_root), "mine") is first
    with pytest.raises(archload.InvalidArgumentError, match="other options"):
        archload.torch.register(archload.open("probe", roots=probe_root, precise=True), "mine")
    with pytest.raises(archload.InvalidArgumentError, match="not an identifier"):
        archload.torch.register("common_ops", "a::b")

    # For good: a dropped Library leaves a dead op behind, on which Inductor's import fails.
    torch.library.define("theirs::rmsnorm", "(Tensor x) -> Tensor")
    with pytest.raises(archload.InvalidArgumentError, match="already has rmsnorm"):
        archload.torch.register("common_ops", "theirs")
    assert not hasattr(torch.ops.theirs, "silu_and_mul")


def test_autograd_notices_what_a_registered_op_overwrote(torch):
    registered = archload.torch.register("common_ops")
    weight, x = torch.ones(4, requires_grad=True), torch.ones(2, 4)
    loss = (weight * x).sum()
    registered.rmsnorm(x, x, weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        registered.rmsnorm(torch.empty(2, 4), x, weight)


def example_arguments(torch, device):
    def random(*shape):
        return torch.rand(shape, device=device)

    def norm():
        return random(4, 64), random(4, 64), torch.nn.Parameter(random(64))

    def quantised():
        return random(4, 64).to(torch.float8_e4m3fn), random(4)

    def state():
        return random(4, 2, 8), random(4, 2)

    def integers(*shape):
        return torch.ones(shape, dtype=torch.int32, device=device)

    def heads(count):
        return [random(4, 2, 16) for _ in range(count)]

    positions = torch.arange(4, device=device)
    rotation = random(8, 16), positions, True
    groups = quantised()[0], random(4, 2)
    norms = "rmsnorm", "gemma_rmsnorm", "fused_add_rmsnorm", "gemma_fused_add_rmsnorm"
    gated = "silu_and_mul", "gelu_and_mul", "gelu_tanh_and_mul"
    return {
        **{name: norm() for name in norms},
        **{name: (random(4, 32), random(4, 64)) for name in gated},
        "apply_rotary_pos_emb": (*(random(1, 2, 4, 8) for _ in range(4)), *random(2, 1, 4, 8)),
        "activate_and_mul": (random(4, 32), random(4, 32), random(4, 32)),
        "rotary_embedding": (positions, random(4, 32), None, 16, random(8, 16)),
        "sgl_per_token_quant_fp8": (*quantised(), random(4, 64)),
        "fused_add_rmsnorm_quant_fp8": (*quantised(), *norm()),
        "topk_softmax": (random(4, 2), random(4, 2).int(), random(4, 8)),
        "merge_state_v2": (*state(), *state(), *state()),
        "top_k_renorm_probs": (random(4, 64), random(4, 64), None, 3),
        "top_p_renorm_probs": (random(4, 64), random(4, 64), random(4)),
        "apply_rope_with_cos_sin_cache_inplace": (*heads(2), *rotation),
        "fused_inplace_qknorm": (*heads(2), random(16), random(16)),
        "store_cache": (*heads(4), positions),
        "qk_norm_rope_store": (*heads(3), *rotation, None, None, 0.5, *heads(2), positions.clone()),
        "per_token_group_quant": (*groups, random(4, 64), 32),
        "fused_add_rmsnorm_group_quant": (*groups, *norm(), 0.5, 32),
        "topk_sigmoid": (random(4, 2), integers(4, 2), random(4, 8)),
        "moe_fused_gate": (random(4, 2), integers(4, 2), random(4, 8), random(8), 2),
        "moe_align_block_size": (integers(4, 2), 3, 2, *map(integers, (12, 6, 1, 4))),
        "moe_sum": (random(4, 16), *heads(1)),
        "moe_sum_reduce": (random(4, 16), *heads(1), 2.5),
        "sample": (integers(4), random(4, 64), positions),
        "apply_token_bitmask_inplace": (random(4, 64), integers(4, 2)),
    }


@pytest.mark.parametrize("name", [info.name for info in ops.plugin.ops()])
def test_opcheck(torch, device, name, monkeypatch):
    # opcheck looks for writes with allclose, which has no kernel for fp8. Widening loses nothing.
    allclose = torch.allclose
    monkeypatch.setattr(
        torch, "allclose", lambda a, b, **kw: allclose(a.double(), b.double(), **kw)
    )
    op = getattr(archload.torch.register("common_ops"), name).default
    results = torch.library.opcheck(op, example_arguments(torch, device)[name])
    assert set(results.values()) == {"SUCCESS"}


def test_ops_compile_as_one_graph(torch, device):
    def layer(x, residual, weight):
        x, residual = x * 2, residual.clone()
        ops.fused_add_rmsnorm(x, residual, weight)
        query, key = x.chunk(2, -1)
        ops.rotary_embedding(torch.arange(len(x), device=device), query, key, 16, residual[:, :16])
        hidden = ops.silu_and_mul(ops.rmsnorm(x, weight, eps=1e-5))
        codes, scales = torch.empty_like(hidden, dtype=torch.float8_e4m3fn), x.new_empty(len(x))
        ops.sgl_per_token_quant_fp8(hidden, codes, scales)
        return ops.top_k_renorm_probs(hidden.abs(), 5), residual + 1, codes.view(torch.int8), scales

    # On the CPU, Inductor would spend half a minute in the C++ compiler on PyTorch's own ops.
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend=backend)
    for rows in 3, 7:
        args = *torch.randn(2, rows, 64, device=device), torch.randn(64, device=device)
        torch.testing.assert_close(compiled(*args), layer(*args))


def test_compiling_needs_no_earlier_call(torch):
    code = """
        import torch
        from archload.ops import rmsnorm
        compiled = torch.compile(lambda x: rmsnorm(x, x[0]), fullgraph=True, backend="eager")
        torch.testing.assert_close(compiled(torch.ones(2, 4)), torch.ones(2, 4))
    """
    run_python(code)
