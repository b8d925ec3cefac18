"""Generated programs give what plain PyTorch gives, or an error, however they reach their ops."""

import collections
import os
import random
from types import SimpleNamespace

import pytest

import archload

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

NAMES = "square", "times", "twice", "add_to_both", "scale_all", "sum_all"
SIZE = 2  # every tensor that an op gets is SIZE x SIZE
# A larger number looks harder, and costs a second each where a program is compiled.
EFFORT = int(os.environ.get("ARCHLOAD_TEST_PROGRAMS", 10))


class Reference:
    """Reads copies, so that its gradients are the true ones whatever is overwritten later."""

    @staticmethod
    def square(x, bias, scale, out):
        result = scale * x.clone().square() + (0 if bias is None else bias)
        # Using `out` brings its history up to date, without which PyTorch can take it for a leaf.
        return result if out is None else out.copy_(result + 0 * out)

    @staticmethod
    def times(x, factors):
        return x * factors[0] * factors[1]

    @staticmethod
    def twice(x, total):
        result = 2 * x
        total.copy_(total + x.detach())
        return result

    @staticmethod
    def add_to_both(a, b, x):
        step = x.clone()
        a.copy_(a + step)
        b.copy_(b - 3 * step)

    @staticmethod
    def scale_all(tensors, factor):
        for tensor in tensors:
            tensor.copy_(tensor * factor)

    @staticmethod
    def sum_all(parts):
        return sum(parts)


def run(ops, steps, inputs):
    """Every step appends to `live`, and names earlier tensors by their place in it."""
    live, is_reference = list(inputs), ops is Reference
    for kind, a, b, c in steps:
        x, y = live[a], live[b]
        if kind == "transpose":
            live.append(x.mT)
        elif kind in ("split", "slices"):
            wide = torch.cat([x, y], 1)
            is_split = kind == "split" and not is_reference
            live += wide.split(SIZE, 1) if is_split else [wide[:, :SIZE], wide[:, SIZE:]]
        elif kind == "copy":
            live.append([x.clone(), x * 1, x + 0][c % 3])
        elif kind == "multiply":
            live.append(x.clone() * y.clone() if is_reference else x * y)
        elif kind == "square":
            live.append(ops.square(x, None if a == b else y, 0.5, None))
        elif kind == "square_into":
            ops.square(x, None, 0.5, y)
        elif kind == "times":
            live.append(ops.times(x, [1.5, c - 2]))
        elif kind == "twice":
            live.append(ops.twice(x, y))
        elif kind == "add_to_both":
            ops.add_to_both(x, y, live[c])
        elif kind == "scale_all":
            ops.scale_all([x, y], 0.5)
        else:
            live.append(ops.sum_all([x, y, live[c]]))
    return tuple(-tensor for tensor in live)  # Inductor would return `tensor * 1` as an alias


def make_inputs(seed):
    """Two tensors that may need gradients, two halves of one pool, and the leaves behind them."""
    generator = torch.Generator().manual_seed(seed)
    first, second, *_ = values = torch.randn(
        4, SIZE, SIZE, dtype=torch.float64, generator=generator
    )
    leaves = [
        first.clone().requires_grad_(seed % 4 != 0),
        second.clone().requires_grad_(seed % 2 == 1),
    ]
    pool = values[2:].clone()
    return [leaves[0] * 1, leaves[1] * 1, pool[0], pool[1]], leaves


def make_steps(seed):
    """One call may get a tensor twice, but never writes one that it also gets transposed."""
    choose = random.Random(seed)
    memory = [(place, False) for place in range(4)]  # whose it is, and whether it is transposed
    plain = ["transpose", "split", "slices", "copy", "multiply"]
    reading = [*plain, "square", "square", "times", "times", "sum_all"]
    writing = ["square_into", "twice", "add_to_both", "scale_all"]
    steps = []
    while len(steps) < 6:
        kind = choose.choice(reading + writing)
        a, b, c = (choose.randrange(len(memory)) for _ in range(3))
        used = {memory[place] for place in (a, b, c)}
        if kind in writing and len({owner for owner, _ in used}) < len(used):
            continue
        steps.append((kind, a, b, c))
        if kind == "transpose":
            memory.append((memory[a][0], not memory[a][1]))
        elif kind in reading or kind == "twice":
            for _ in range(2 if kind in ("split", "slices") else 1):
                memory.append((len(memory), False))
    return tuple(steps)


def gradient(output, leaf):
    weights = torch.arange(1.0, SIZE * SIZE + 1).view(SIZE, SIZE)
    if not output.requires_grad:
        return torch.zeros_like(leaf)
    loss = (output * weights).sum()
    return torch.autograd.grad(loss, leaf, retain_graph=True, materialize_grads=True)[0]


def ops_by_way(plugin):
    registered = archload.torch.register(plugin)

    def square(x, bias, scale, out):
        if out is None:
            return registered.square(x, bias, scale)
        return registered.square.out(x, bias, scale, out=out)

    def each(find):
        return {name: find(name) for name in NAMES}

    return {
        "attribute": plugin,
        "by_name": SimpleNamespace(**each(plugin.op)),
        "placed": SimpleNamespace(**each(lambda name: plugin.op(name).on("cpu"))),
        "registered": SimpleNamespace(**each(registered.__getattr__) | {"square": square}),
    }


def prepare(ops, steps, mode, seed):
    class Program(torch.nn.Module):
        def forward(self, *inputs):
            return run(ops, steps, inputs)

    def watched(*inputs):
        with torch.autocast("cpu"):
            return run(ops, steps, inputs)

    torch.compiler.reset()
    if mode == "exported":
        return torch.export.export(Program(), tuple(make_inputs(seed)[0])).module()
    if mode == "compiled":
        # Inductor's passes are the ones to doubt, but each of its graphs takes seconds here.
        backend = "inductor" if os.environ.get("ARCHLOAD_TEST_INDUCTOR") else "aot_eager"
        return torch.compile(Program(), backend=backend, fullgraph=True)
    return watched if mode == "watched" else Program()


@pytest.fixture(autouse=True)
def graphs_can_be_kept():
    from torch._functorch import config

    with config.patch(donated_buffer=False):
        yield


@pytest.mark.filterwarnings("ignore:.*non-leaf|.*not a leaf")
@pytest.mark.parametrize(
    ("way", "mode"),
    [
        (way, mode)
        for way in ("attribute", "by_name", "placed", "registered")
        for mode in ("eager", "watched", "compiled", "exported")
        if way != "placed" or mode in ("eager", "watched")
    ],
)
def test_values_and_gradients_are_right_or_refused(training, way, mode):
    ops, seen = ops_by_way(training)[way], collections.Counter()
    count = EFFORT * (20 if mode in ("eager", "watched") else 1)
    start = random.Random(way + mode).randrange(10**6)
    for seed in range(start, start + count):
        steps = make_steps(seed)
        (inputs, leaves), (true_inputs, true_leaves) = make_inputs(seed), make_inputs(seed)
        expected = run(Reference, steps, true_inputs)
        try:
            actual = prepare(ops, steps, mode, seed)(*inputs)
        except (RuntimeError, AssertionError):  # the compiler has both
            assert mode in ("compiled", "exported"), (seed, steps)
            continue
        seen["programs"] += 1
        torch.testing.assert_close((actual, inputs), (expected, true_inputs), msg=f"{seed} {steps}")
        for ours, true in zip((*actual, *inputs), (*expected, *true_inputs), strict=True):
            for leaf, true_leaf in zip(leaves, true_leaves, strict=True):
                if not leaf.requires_grad:
                    continue
                try:
                    found = gradient(ours, leaf)
                except RuntimeError:
                    continue
                torch.testing.assert_close(found, gradient(true, true_leaf), msg=f"{seed} {steps}")
                seen["gradients"] += bool(found.any())
    # Refusing everything would not do.
    assert seen["programs"] >= 0.7 * count
    assert seen["gradients"] >= count / 2
