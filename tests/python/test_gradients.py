"""Returning ops under PyTorch's autograd, tracers and compiler, from their declarations alone."""

import pytest

import archload
from support import run_python

NO_BACKWARD = "has no gradient, as its plugin declares no backward op"


@pytest.fixture(params=["attribute", "registered"])
def ops(request, torch, returning):
    return returning if request.param == "attribute" else archload.torch.register(returning)


def test_declared_gradients_are_right(torch, ops, leaf):
    a, b = leaf(3, 2), leaf(3, 2)
    assert torch.autograd.gradcheck(lambda a, b: ops.product(a, b, scale=3), (a, b))
    assert torch.autograd.gradcheck(ops.product, (a, b.detach()))
    assert torch.autograd.gradcheck(ops.shifted_exp, (a,))
    ops.product(a, b).sum().backward()  # whose gradient is not contiguous
    torch.testing.assert_close(a.grad, b)


def test_an_op_by_name_has_gradients_too(torch, returning, leaf):
    assert torch.autograd.gradcheck(returning.op("shifted_exp"), (leaf(3),))


def test_a_missing_gradient_fails_the_backward_pass_only(torch, ops, leaf):
    x = leaf(4)
    for result, message in [
        (ops.pair_sums(x)[0], f"pair_sums {NO_BACKWARD}"),
        (ops.stack([x.detach(), x]), f"stack {NO_BACKWARD}"),
        (ops.shifted_exp(x, leaf(4)), "no gradient for 'bias'"),
        (torch.autograd.grad(ops.shifted_exp(x).sum(), x, create_graph=True)[0], NO_BACKWARD),
    ]:
        with pytest.raises(archload.OpFailedError, match=message):
            (result.sum() + x.sum()).backward()
    out = torch.empty(4, dtype=x.dtype)
    ops.product(x, x, out=out)
    torch.testing.assert_close(out, x * x)
    with pytest.raises(archload.OpFailedError, match="when it is passed its output"):
        out.sum().backward()


@pytest.mark.parametrize("target", ["result", "slice", "chunk", "leaf"])
def test_overwriting_a_tensor_fails_the_backward_pass_only(torch, returning, leaf, target):
    x = leaf(4)
    y = x if target == "leaf" else x + 0
    expected = y.detach()[:2] * 3
    written, *others = {"slice": [y[:2]], "chunk": y.chunk(2)}.get(target, [y])
    returning.scale_each([written], [3])
    torch.testing.assert_close(y[:2], expected)
    with pytest.raises(archload.OpFailedError, match=f"scale_each {NO_BACKWARD}"):
        torch.cat([written, *others]).sum().backward()
    if target == "leaf":
        with torch.no_grad():
            x.zero_()
        x.sum().backward()


def test_autograd_notices_a_saved_tensor_that_was_overwritten(torch, returning, leaf):
    by_name, registered = returning.op("scale_each"), archload.torch.register(returning)
    for scale_each in returning.scale_each, by_name, by_name.on("cpu"), registered.scale_each:
        x = torch.ones(4, dtype=torch.float64)
        loss = returning.product(leaf(4), x).sum()
        scale_each([x], [2])
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_an_untracked_op_only_writes_memory(torch, returning, leaf):
    x = leaf(4)
    with torch.profiler.profile() as profile:
        y = returning.product.tracked(False)(x, x)
        returning.scale_each.tracked(False)([y], [2])
    assert (y.requires_grad, y._version, len(profile.events()) < 3) == (False, 0, True)
    torch.testing.assert_close(y, 2 * x * x)


@pytest.mark.parametrize("is_frozen", [True, False])
def test_writing_views_from_split_loses_no_gradient(torch, is_frozen):
    weight, p = torch.ones(8, requires_grad=True), torch.ones(3, 16, requires_grad=True)
    q, k, v = (torch.randn(3, 48, requires_grad=not is_frozen) * 1).split(16, -1)
    earlier = (p * q).sum()
    archload.ops.fused_inplace_qknorm(q.view(3, 2, 8), k.view(3, 2, 8), weight, weight)
    later = (q * k * v * p).sum() + weight.sum()
    with pytest.raises(archload.OpFailedError, match=NO_BACKWARD):
        torch.autograd.grad(later, weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        torch.autograd.grad(earlier, p)


def test_what_can_have_no_history_is_refused_before_it_is_written(torch, returning, leaf):
    with torch.inference_mode():
        inference = torch.zeros(2, dtype=torch.float64)
    for out, words in (inference, "an inference tensor"), (leaf(2), "a leaf"):
        before = out.tolist()
        with pytest.raises(archload.InvalidArgumentError, match=f"'out' is written .* {words}"):
            returning.negate(out, leaf(2))
        assert out.tolist() == before


def test_the_graph_of_a_written_list_grows_with_its_length(returning, leaf):
    tensors = [leaf(1) * 1 for _ in range(50)]
    returning.scale_each(tensors, [2] * 50)
    nodes, waiting = set(), [tensor.grad_fn for tensor in tensors]
    edges = 0
    while waiting:
        if (node := waiting.pop()) is not None and node not in nodes:
            nodes.add(node)
            edges += len(node.next_functions)
            waiting += [following for following, _ in node.next_functions]
    assert 50 < edges < 6 * 50


def test_forward_mode_is_refused(torch, returning):
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(torch.ones(2), torch.ones(2))
        with pytest.raises(archload.InvalidArgumentError, match="'a' has a tangent"):
            returning.product(dual, dual)


@pytest.mark.parametrize(
    "name", ["product", "pair_sums", "positives", "full", "stack", "scale_each", "negate_returning"]
)
def test_opcheck(torch, returning, leaf, name):
    x = torch.randn(3, 2)
    args = {
        "product": (leaf(3), leaf(3), 2.0),
        "full": (x, [1, 4], 2.0, torch.float64),
        "stack": ([x, x + 1],),
        "scale_each": ([x, x + 1], [2.0, 3.0]),
    }.get(name, (x,))
    op = getattr(archload.torch.register(returning), name).default
    assert set(torch.library.opcheck(op, args).values()) == {"SUCCESS"}


def test_compiled_code_gives_the_same_results_and_gradients(torch, ops, leaf, compiled):
    def layer(a, b):
        scaled = [a.detach() + 1, b.detach() + 1]
        ops.scale_each(scaled, [2, 0.5])
        sums, total = ops.pair_sums(ops.stack(scaled), with_total=True)
        filled = ops.full(a.detach(), [a.shape[0], 1], 2, torch.float64)
        return ops.shifted_exp(ops.product(a, b, scale=0.5)) * filled + total, sums

    fast = compiled(layer, dynamic=True)
    for rows in 3, 5:
        args = leaf(rows, 4), leaf(rows, 4)
        torch.testing.assert_close(fast(*args), layer(*args))
        torch.testing.assert_close(
            *(torch.autograd.grad(f(*args)[0].sum(), args) for f in (fast, layer))
        )


def test_compiled_code_without_a_gradient_fails_in_the_backward_pass_only(
    torch, returning, leaf, compiled
):
    scale_each = returning.op("scale_each")

    def in_place(x):
        y = x + 0
        scale_each([y], [2.0])
        return y

    def in_chunks(x):
        halves = (x + 0).chunk(2)
        scale_each([halves[0]], [2.0])
        return torch.cat(halves)

    x = leaf(4)
    for function in in_place, in_chunks, lambda x: returning.pair_sums(x)[0]:
        result = compiled(function)(x)
        torch.testing.assert_close(result, function(x))
        with pytest.raises(archload.OpFailedError, match=NO_BACKWARD):
            result.sum().backward()


def test_compiled_code_can_pass_some_outputs_and_get_sizes_from_data(torch, returning, compiled):
    def function(x):
        sums = x.new_empty(2)
        _, total = returning.pair_sums(x, with_total=True, sums=sums)
        return sums, total, returning.positives(x) + returning.count(x)

    x = torch.tensor([1.0, -2, 3, 4])
    torch.testing.assert_close(compiled(function)(x), function(x))


def test_traced_sizes_are_the_hosts(torch, returning):
    for a, b in (7, 2), (-7, 2), (7, -2):
        real, fake = (
            returning.arithmetic(torch.ones(1, device=on), a, b) for on in ("cpu", "meta")
        )
        assert (fake.shape, fake.dtype, fake.is_meta) == (real.shape, real.dtype, True)


@pytest.mark.filterwarnings("ignore:.*jit.trace")
@pytest.mark.parametrize(
    "tracer", ["make_fx", "pre_dispatch", "symbolic", "jit", "export", "strict"]
)
def test_tracers_keep_the_ops(torch, returning, tracer):
    from torch.fx.experimental.proxy_tensor import make_fx

    if tracer == "jit" and not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch no longer has TorchScript")

    negate = returning.negate

    class Model(torch.nn.Module):
        def forward(self, x):
            out = torch.empty_like(x[1:])
            negate(out, x[1:])
            return returning.product(negate(None, x[:-1]), out, 2.0)

    example = torch.zeros(4)
    traced = {
        "make_fx": lambda: make_fx(Model())(example),
        "pre_dispatch": lambda: make_fx(Model(), pre_dispatch=True)(example),
        "symbolic": lambda: make_fx(Model(), tracing_mode="symbolic")(example),
        "jit": lambda: torch.jit.trace(Model(), example),
        "export": lambda: torch.export.export(Model(), (example,), strict=False).module(),
        "strict": lambda: torch.export.export(Model(), (example,), strict=True).module(),
    }[tracer]()
    assert traced(torch.tensor([1.0, 2, 3, 4])).tolist() == [4, 12, 24]


def test_tensors_that_stand_for_others_are_served(torch, returning):
    from torch._subclasses import FakeTensorMode

    fake = FakeTensorMode().from_tensor(torch.ones(4000))[2000:]
    assert returning.negate(torch.empty_like(fake), fake).shape == (2000,)
    x = torch.tensor([1.0, 2])
    assert returning.product(torch._neg_view(x), x).tolist() == [-1, -4]
    assert torch.func.functionalize(lambda x: returning.product(x[1:], x[1:]))(x).tolist() == [4]
    freed = torch.ones(4000)[2000:]
    freed.untyped_storage().resize_(0)
    with pytest.raises(archload.InvalidArgumentError, match="'x' cannot be passed: it has no mem"):
        returning.negate(torch.empty(2000), freed)
    negated = torch.complex(x, x).conj().imag
    for view in negated[:1].as_strided([1], [1]), negated.unsqueeze(-1):
        with pytest.raises(archload.InvalidArgumentError, match=r"'x' cannot be passed: .* lazy"):
            returning.negate.tracked(False)(torch.empty(view.shape), view)


def test_compiling_needs_no_earlier_use_of_the_plugin(torch, returning_root):
    code = """
        import torch
        ops = archload.open("returning_ops")
        both = lambda x: ops.product(x, ops.negate(x=x))
        compiled = torch.compile(both, fullgraph=True, backend="eager")
        assert compiled(torch.full([2], 3.0)).tolist() == [-9, -9]
    """
    run_python(code, ARCHLOAD_PATH=returning_root)
