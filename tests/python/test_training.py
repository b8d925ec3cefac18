"""What a training op can declare: layouts, randomness, effects, autocast and higher gradients."""

import runpy

import numpy as np
import pytest

import archload
from support import CHECKOUT

# The backend that merges equal calls and drops unused ones, as Inductor does.
OPTIMISING = "aot_eager_decomp_partition"


@pytest.fixture(params=["attribute", "registered"])
def ops(request, torch, training):
    return training if request.param == "attribute" else archload.torch.register(training)


@pytest.fixture(params=["eager", "compiled"])
def either(request, compiled):
    if request.param == "eager":
        return lambda function: function
    return lambda function: compiled(function, OPTIMISING)


def doubles(torch, *values):
    return torch.tensor(values, dtype=torch.float64)


def test_an_output_has_its_inputs_layout(torch, training):
    stored = torch.randn(2, 3, 4, 5, dtype=torch.float64)
    for x, strides in [
        (stored, (60, 20, 5, 1)),
        (stored.permute(0, 3, 1, 2), (60, 1, 20, 5)),
        (stored.permute(3, 2, 1, 0), (1, 5, 20, 60)),
        (stored.mT[:, :, ::2], (36, 12, 1, 3)),
        (stored[0].mT.expand(2, 3, 5, 4), (60, 20, 1, 5)),
    ]:
        assert training.square(x).stride() == strides
        assert (
            training.square(torch.empty_strided(x.shape, x.stride(), device="meta")).stride()
            == strides
        )
        torch.testing.assert_close(training.square(x), x * x)
        from_numpy = training.square(x.numpy())
        assert from_numpy.strides == tuple(8 * stride for stride in strides)
        np.testing.assert_allclose(from_numpy, x.numpy() ** 2)
    assert (
        training.square(stored[:, :, :, :1].clone().mT).stride()
        == stored[..., :1].clone().mT.stride()
    )


def test_gradients_arrive_in_their_outputs_layout_or_as_they_are(torch, ops, leaf, either):
    x = leaf(2, 3, 4)
    either(lambda x: ops.square(x.mT).sum())(x).backward()  # whose backward op checks the layout
    torch.testing.assert_close(x.grad, 2 * x)
    (stride,) = torch.autograd.grad(ops.show_stride(x), x, x.new_ones(2, 3, 12)[..., ::3])
    assert stride.unique().tolist() == [3]


def test_second_derivatives(torch, ops, leaf):
    for args in (leaf(3),), (leaf(2, 2), leaf(2, 2), 1.5):
        assert torch.autograd.gradcheck(ops.square, args)
        assert torch.autograd.gradgradcheck(ops.square, args)


def test_an_op_that_updates_a_buffer_has_a_gradient(torch, ops, leaf, either):
    x, total = leaf(3), doubles(torch, 1, 1, 1)
    saved = (leaf(3) * total).sum()
    either(lambda x: ops.twice(x, total).sum())(x).backward()
    assert x.grad.tolist() == [2, 2, 2]
    torch.testing.assert_close(total, x.detach() + 1)
    assert not total.requires_grad
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.backward()


def test_the_backward_op_gets_the_list_of_the_forward_call(training, leaf):
    x, factors = leaf(1), [3.0]
    y = training.times(x, factors)
    factors[0] = 5.0
    y.backward()
    assert x.grad.item() == 3


def test_random_numbers_follow_the_generator(torch, ops, leaf, either):
    x, ones = leaf(1000), torch.ones(1000, dtype=torch.float64)
    draw = either(lambda x: (ops.noisy(x), ops.noisy(x)))
    torch.manual_seed(1)
    first, second = draw(x)
    torch.manual_seed(1)
    assert torch.equal(draw(x)[0], first)
    assert not torch.equal(first, second)
    torch.testing.assert_close(torch.autograd.grad(first.sum(), x)[0] * x, first)
    fixed = ops.noisy(ones, torch.tensor([7]))
    assert torch.equal(fixed, ops.noisy(ones, torch.tensor([7])))
    assert fixed.histc(4, 0, 1).tolist() == pytest.approx([250] * 4, abs=50)


def test_numpy_supplies_a_seed_too(training):
    def draws():
        np.random.seed(3)
        return [training.noisy(np.ones(4)).tolist() for _ in range(2)]

    first, second = draws()
    assert first != second
    assert draws() == [first, second]


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_draws_the_same_numbers_again(torch, training, leaf, either, reentrant):
    from torch.utils.checkpoint import checkpoint

    x = leaf(50)
    y = either(lambda x: checkpoint(training.noisy, x, use_reentrant=reentrant))(x)
    y.sum().backward()
    torch.testing.assert_close(x.grad * x, y)


def test_a_selective_checkpoint_that_saves_our_ops_still_sees_their_writes(torch, training, leaf):
    from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

    def scaled(x):
        factor = torch.ones_like(x)
        training.scale_all([factor], 6)
        return x * factor

    def contexts():
        return create_selective_checkpoint_contexts(
            lambda _, op, *args, **kwargs: "archload" in str(op)
        )

    checkpoint(scaled, x := leaf(1), use_reentrant=False, context_fn=contexts).backward()
    assert x.grad.item() == 6


@pytest.mark.parametrize("backend", [OPTIMISING, "inductor"])
def test_calls_with_side_effects_are_all_kept_in_order(torch, ops, compiled, backend):
    def step(x, last):
        first, second = ops.own_noise(x), ops.own_noise(x)
        ops.number_the_call(torch.empty_like(x))
        ops.own_noise(x)
        ops.number_the_call(last)
        ops.require_positive(x)
        return second, first

    step, last = compiled(step, backend), doubles(torch, 0)
    second, first = step(doubles(torch, 1), last)
    assert (second.item() - first.item(), last.item() - first.item()) == (1, 4)
    with pytest.raises(RuntimeError, match="'x' must be positive"):
        step(doubles(torch, -1), last)


def test_an_exported_program_keeps_a_call_that_only_checks(torch, training):
    class Checked(torch.nn.Module):
        def forward(self, x):
            training.require_positive(x)
            return x + 1

    program = torch.export.export(Checked(), (doubles(torch, 1),))
    for each in program, program.run_decompositions():
        with pytest.raises(RuntimeError, match="'x' must be positive"):
            each.module()(doubles(torch, -1))


def test_autocast_casts_what_is_declared(torch, ops, either):
    single, half, double = (
        torch.ones(1, dtype=each) for each in (torch.float32, torch.half, torch.double)
    )
    widths = either(lambda *args: ops.widths(*args))
    assert widths(single, [half], single).tolist() == [32, 16, 32]
    with torch.autocast("cpu", torch.bfloat16):
        assert widths(single, [half], single).tolist() == [16, 32, 32]
        assert widths(double, [double], half).tolist() == [64, 64, 16]


def test_the_deterministic_switch_reaches_ops(torch, ops, either):
    x = doubles(torch, 0)
    switched = either(lambda x: ops.switched(x))
    assert switched(x).item() == 0
    try:
        torch.use_deterministic_algorithms(True)
        assert switched(x).item() == 1
        with pytest.raises(archload.InvalidArgumentError, match="racy: is not deterministic"):
            ops.racy(x)
        assert x.item() == 0
        torch.use_deterministic_algorithms(True, warn_only=True)
        with pytest.warns(UserWarning, match="is not deterministic"):
            ops.racy(x)
    finally:
        torch.use_deterministic_algorithms(False)
    assert x.item() == 1


def test_block_scaled_dtypes(torch, ops, either):
    codes, scales = either(lambda x: ops.block_scaled(x))(torch.ones(40))
    assert (codes.dtype, codes.shape) == (torch.float4_e2m1fn_x2, (20,))
    assert (scales.dtype, scales.shape) == (torch.float8_e8m0fnu, (2,))
    assert ops.show_stride(codes).dtype == codes.dtype


def test_a_seed_can_have_all_64_bits(torch, training, either):
    x = torch.ones(1)
    assert either(lambda x: training.echo_seed(x, 2**64 - 2))(x).item() == -2
    assert training.echo_seed(x.numpy(), seed=2**63) == -(2**63)
    with pytest.raises(archload.InvalidArgumentError, match="does not fit in 64 bits"):
        training.echo_seed(x, 2**64)


def test_keywords_can_name_ops_and_arguments(torch, training, either):
    import inspect

    x, op = doubles(torch, 1, 2), training.op("pass")
    assert either(lambda x: op(x, 3, key=True))(x).tolist() == [3, 6, 1]
    out = torch.empty_like(x)
    either(lambda x: op(**{"in": x, "def": out}))(x)
    assert out.tolist() == [2, 4]
    assert archload.torch.register(training).pass_(x).tolist() == [2, 4]
    assert "in_, lambda_=2.0" in str(inspect.signature(op))


def test_torch_func(torch, ops):
    func, x = torch.func, torch.randn(3, 4, dtype=torch.float64)

    def total(x):
        return ops.square(x, None, 1.5).sum()

    torch.testing.assert_close(func.grad(total)(x), 3 * x)
    torch.testing.assert_close(func.vmap(func.grad(total))(x), 3 * x)
    torch.testing.assert_close(func.grad(lambda x: func.vmap(total)(x).sum())(x), 3 * x)
    torch.testing.assert_close(func.vmap(ops.square, (1, None))(x, x[:, 0]), (x * x).T + x[:, 0])
    torch.testing.assert_close(func.jacrev(func.grad(total))(x[0]), 3 * torch.eye(4, dtype=x.dtype))
    torch.testing.assert_close(func.vmap(lambda x: ops.sum_all([x, x]))(x), 2 * x)
    leaf = x.clone().requires_grad_()
    torch.testing.assert_close(torch.autograd.grad(func.vmap(total)(leaf).sum(), leaf)[0], 3 * x)
    for randomness, is_same in ("same", True), ("different", False):
        drawn = func.vmap(ops.noisy, randomness=randomness)(torch.ones_like(x))
        assert torch.equal(drawn[0], drawn[1]) == is_same
    written = x.clone()
    func.vmap(lambda row: (ops.scale_all([row], 2), row)[1])(written)
    torch.testing.assert_close(written, 2 * x)


def test_torch_func_refuses_what_it_would_get_wrong(torch, ops):
    func, x = torch.func, torch.randn(3, 4, dtype=torch.float64)
    for transformed, message in [
        (func.grad(lambda x: ops.sum_all([x]).sum()), "sum_all has no gradient"),
        (
            func.grad(lambda x: func.vmap(lambda y: ops.sum_all([y]))(x).sum()),
            "sum_all has no gradient",
        ),
        (func.grad(lambda x: (ops.scale_all([y := x + 1], 2), y.sum())[1]), "under torch.func"),
        (func.vmap(lambda row: ops.twice(row, x[0])), "must be mapped over too"),
        (func.jacfwd(ops.square), "no forward-mode gradients"),
        (lambda x: func.jvp(func.vmap(ops.square), (x,), (x,)), "no forward-mode gradients"),
    ]:
        with pytest.raises(archload.Error, match=message):
            transformed(x)


@pytest.fixture(scope="module")
def convolution():
    return runpy.run_path(str(CHECKOUT / "examples" / "causal_conv" / "train.py"))


@pytest.mark.parametrize("channels_last", [False, True])
def test_the_convolution_matches_pytorchs(torch, device, convolution, channels_last):
    options = {"dtype": torch.float64, "device": device, "requires_grad": True}
    x = torch.randn(2, 9, 5, **options).mT if channels_last else torch.randn(2, 5, 9, **options)
    weight, conv = torch.randn(5, 3, **options), convolution["ops"].causal_conv
    expected = torch.nn.functional.conv1d(x, weight[:, None], padding=2, groups=5)[..., :9]
    dropped = conv(x, weight, 0.5)
    assert dropped.stride() == x.stride()
    assert 20 < dropped.count_nonzero() < 70
    torch.testing.assert_close(dropped, 2 * expected * (dropped != 0))
    seed = torch.tensor([5], device=device)
    assert torch.autograd.gradcheck(lambda *args: conv(*args, 0.3, seed), (x, weight))


@pytest.mark.parametrize("channels_last", [False, True])
def test_the_convolution_trains(device, convolution, channels_last):
    backend = "inductor" if device == "cuda" else OPTIMISING
    taps = convolution["train"](device, channels_last, backend)
    assert taps.tolist() == pytest.approx([0, 0.9, 0, 0], abs=0.03)


def test_each_replay_of_a_graph_draws_new_numbers(cuda_torch, convolution):
    torch, conv = cuda_torch, convolution["ops"].causal_conv
    x = torch.ones(1, 4, 256, device="cuda", requires_grad=True)
    weight = torch.ones(4, 1, device="cuda", requires_grad=True)
    for graphed in (
        torch.cuda.make_graphed_callables(lambda x, weight: conv(x, weight, 0.5), (x, weight)),
        torch.compile(lambda x, weight: conv(x, weight, 0.5), mode="reduce-overhead"),
    ):
        drawn = set()
        for _ in range(5):
            torch.compiler.cudagraph_mark_step_begin()
            y = graphed(x, weight)
            drawn.add(tuple(y.flatten().tolist()))
            assert torch.equal(y.clone(), torch.autograd.grad(y.sum(), x)[0])
        assert len(drawn) == 5
