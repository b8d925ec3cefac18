"""PyTorch tensors whose value is not what their memory holds, by each way of calling."""

import pytest

import archload
from archload import ops
from support import seen_by

LAZY, NO_MEMORY = "it is a lazy view", "it has no memory"


@pytest.fixture(params=["by_getters", "by_asking"])
def adopt(request, torch, monkeypatch):
    """Gives a tensor a type that archload has yet to study, in a PyTorch of each kind."""
    if request.param == "by_asking":
        monkeypatch.setattr("archload._torch.private._GETTERS", ("no_such_function",))

    class Fresh(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

    def adopted(tensor):
        tensor.__class__ = Fresh
        return tensor

    return adopted


def freed(tensor):
    tensor.untyped_storage().resize_(0)
    return tensor


# Each of these stands for the values beside it.
LAZY_TENSORS = {
    "negated": (lambda torch: torch._neg_view(torch.tensor([1.0, 2])), [-1, -2]),
    "imaginary": (lambda torch: torch.tensor([1j, 2j]).conj().imag[1:].as_strided([1], [1]), [-2]),
    "zeros": (lambda torch: torch._efficientzerotensor(2), [0, 0]),
    "sliced_zeros": (lambda torch: torch._efficientzerotensor(1 << 30)[-2:], [0, 0]),
}


@pytest.fixture(params=LAZY_TENSORS)
def lazy(request, torch, adopt):
    make, values = LAZY_TENSORS[request.param]
    return adopt(make(torch)), values


def test_untracked_calls_refuse_them_before_writing(torch, returning, lazy):
    tensor, values = lazy
    plain = torch.ones(len(values))
    negate, scale_each = returning.negate.tracked(False), returning.scale_each.tracked(False)
    for name, call in [
        ("x", lambda: negate(plain, tensor)),
        ("x", lambda: negate(x=tensor)),
        ("x", lambda: negate.on("cpu")(plain, tensor)),
        ("out", lambda: negate(tensor, plain)),
        ("tensors", lambda: scale_each([plain, tensor], [2, 2])),
    ]:
        message = f"'{name}' cannot be passed: {LAZY if any(values) else NO_MEMORY}"
        with pytest.raises(archload.InvalidArgumentError, match=message):
            call()
    assert (plain.tolist(), tensor.clone().tolist()) == ([1] * len(values), values)


def test_tracked_calls_read_their_values(torch, returning, lazy):
    tensor, values = lazy
    ones, registered = torch.ones(len(values)), archload.torch.register(returning)
    for plugin in returning, registered:
        assert plugin.product(tensor, ones).tolist() == values
        assert plugin.stack([ones, tensor])[1].tolist() == values
    for negate in returning.negate, returning.negate.on("cpu"), registered.negate:
        for mode in torch.enable_grad, torch.inference_mode:
            out = ones.clone()
            with mode():
                negate(out, tensor)
            assert (-out).tolist() == values
    weight = ones.clone().requires_grad_()
    returning.product(weight, ones).backward(tensor)
    assert weight.grad.tolist() == values
    expected = torch.nn.functional.rms_norm(ones[None], ones.shape, tensor.clone(), 1e-6)
    torch.testing.assert_close(ops.rmsnorm(ones[None], tensor), expected)


def test_tracked_calls_write_negated_views_and_refuse_to_write_zeros(torch, returning, adopt):
    registered, x = archload.torch.register(returning), torch.tensor([1.0, 2])
    for negate, product, scale_each in [
        (returning.negate, returning.product, returning.scale_each),
        (registered.negate, registered.product.out, registered.scale_each),
    ]:
        memory = torch.zeros(3, 2)
        views = [adopt(torch._neg_view(row)) for row in memory]
        negate(views[0], x)
        product(views[0], x, out=views[1])
        assert memory.tolist() == [[1, 2], [1, 4], [0, 0]]
        scale_each([views[0], views[1]], [2, 3])
        assert memory.tolist() == [[2, 4], [3, 12], [0, 0]]
        with pytest.raises(archload.InvalidArgumentError, match=f"'tensors' .* {NO_MEMORY}"):
            scale_each([x, adopt(torch._efficientzerotensor(2))], [2, 2])
        assert x.tolist() == [1, 2]


def test_a_conjugate_is_refused_or_resolved(torch, probe, adopt):
    conjugate = adopt(torch.ones(2, dtype=torch.complex64).conj())
    with pytest.raises(archload.InvalidArgumentError, match=LAZY):
        probe.observe.tracked(False)(conjugate)
    for observe in probe.observe, archload.torch.register(probe).observe:
        probe.tick.on("cpu")()
        observe(conjugate)
        assert seen_by(probe).data not in (0, conjugate.data_ptr())


@pytest.mark.parametrize("offset", [0, 2000, 1 << 28])
def test_freed_memory_is_refused(torch, returning, adopt, offset):
    tensor = adopt(freed(torch.empty(offset + 2)[offset:]))
    registered = archload.torch.register(returning)
    for negate in returning.negate, returning.negate.tracked(False), registered.negate:
        with pytest.raises(
            archload.InvalidArgumentError, match=f"'x' cannot be passed: {NO_MEMORY}"
        ):
            negate(torch.empty(2), tensor)


def test_plain_tensors_pass_uncopied(torch, probe, adopt):
    twice_negated = torch._neg_view(torch._neg_view(torch.ones(2)))
    for tensor in torch.ones(9)[3::2], torch.ones(2, dtype=torch.complex64), twice_negated:
        probe.observe(adopt(tensor))
        assert seen_by(probe).data == tensor.data_ptr()
    probe.observe(adopt(torch.empty(2, 0)))
    assert seen_by(probe).data == 0


def test_tracers_and_autocast_are_noticed_with_and_without_the_getters(torch, training, adopt):
    from torch.utils._python_dispatch import TorchDispatchMode

    class Refusing(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            raise LookupError(str(function))

    x = adopt(torch.ones(1))
    with Refusing(), pytest.raises(LookupError, match="widths"):
        training.widths(x, [x], x)
    with torch.autocast("cpu"):
        assert training.widths(x, [x], x).tolist() == [16, 32, 32]


def test_this_pytorch_has_the_getters(torch):
    from archload._torch.private import find_getters

    assert find_getters(torch.ones(1)) is not None
    assert find_getters(torch.Size()) is None


def test_a_read_only_wrapper_is_read_and_never_written(torch, returning):
    wrap = getattr(torch.utils.dlpack, "ReadOnlyTensorWrapper", None)
    if wrap is None:
        pytest.skip("this PyTorch has no read-only wrapper")
    original = torch.full([2], 5.0)
    for negate in returning.negate, returning.negate.tracked(False):
        with pytest.raises(archload.InvalidArgumentError, match="'out' is read-only"):
            negate(wrap(torch._lazy_clone(original)), torch.ones(2))
        assert negate(x=wrap(original)).tolist() == [-5, -5]


def test_writing_a_lazy_clone_leaves_its_original_alone(torch, returning):
    original = torch.full([2], 5.0)
    for mode in torch.no_grad(), torch.autocast("cpu"):
        with mode:
            assert returning.negate(torch._lazy_clone(original), original).tolist() == [-5, -5]
        assert original.tolist() == [5, 5]
