"""Compiled and exported code runs the right plugin, on the right memory, from one graph."""

import os
import sys

import pytest

import archload
from archload import ops
from support import HERE, run, run_python

TOY = """
#include <archload/plugin.hpp>
using namespace archload;
void gain(const Context&, Tensor x, MutableTensor y) {
  const float value = *x.dense<float>() * GAIN;
  dispatch_dtype<float, double>(y, [&](auto zero) { *y.dense<decltype(zero)>() = value; });
}
ARCHLOAD_PLUGIN(toy, "1")
ARCHLOAD_OP(gain, "x, y")
ARCHLOAD_RETURNS(gain, "y = " DTYPE "[1]")
"""


@pytest.fixture(scope="module")
def toys(tmp_path_factory):
    """The roots of two builds of one plugin, with the same version: for gains of 10 and 20."""
    roots = []
    for gain, dtype in (10, "f32"), (20, "f64"):
        roots.append(root := tmp_path_factory.mktemp("toy"))
        flags = "-shared", "-fPIC", f"-DGAIN={gain}", f'-DDTYPE="{dtype}"', "-x", "c++", "-"
        compiler = os.environ.get("CXX", "c++"), "-std=c++17", "-I", archload.include_dir()
        run(*compiler, *flags, "-o", root / "toy.so", input=TOY)
    return roots


def test_pytorchs_caches_never_serve_another_build(torch, toys, tmp_path):
    code = """
        import torch
        toy = archload.open("toy")
        for ops in toy, archload.torch.register(toy):
            twice = lambda x: ops.gain(ops.gain(x).view(torch.float32)[-1:])
            fast = torch.compile(twice, fullgraph=True)
            torch.testing.assert_close(fast(torch.ones(1)), twice(torch.ones(1)))
    """
    for root in toys:
        run_python(code, ARCHLOAD_PATH=root, TORCHINDUCTOR_CACHE_DIR=tmp_path / "inductor")


def test_a_plugin_that_is_edited_and_opened_again_compiles_to_its_new_code(
    torch, tmp_path, compiled
):
    (tmp_path / "toy.cpp").write_text('#include "gain.h"\n#define DTYPE "f32"' + TOY)
    apply = compiled(lambda toy, x: toy.gain(x))
    for gain in 2, 3:
        (tmp_path / "gain.h").write_text(f"#define GAIN {gain}\n")
        assert apply(archload.open("toy", roots=tmp_path), torch.ones(1)).item() == gain


def test_an_exported_program_runs_its_own_build_unless_told_otherwise(torch, toys, tmp_path):
    second = archload.open("toy", roots=toys[1])

    class Model(torch.nn.Module):
        def forward(self, x):
            return second.gain(x)

    torch.export.save(torch.export.export(Model(), (torch.ones(1),)), tmp_path / "second.pt2")
    code = f"""
        import pytest, torch
        load = lambda: torch.export.load({str(tmp_path / "second.pt2")!r}).module()(torch.ones(1))
        archload.torch.register(archload.open("toy", roots={str(toys[0])!r}), "archload_toy")
        with pytest.raises(RuntimeError):
            load()
        archload.torch.register(archload.open("toy", roots={str(toys[1])!r}))
        assert load().item() == 20
    """
    run_python(code)


def test_programs_that_the_first_bridge_exported_still_run(torch, returning_root):
    code = f"""
        import runpy, torch
        archload.torch.register("returning_ops", "archload_returning_ops")
        archload.torch.register("common_ops", "archload")
        stored = runpy.run_path({str(HERE / "stored" / "programs.py")!r})
        for name, (model, make_inputs) in stored["PROGRAMS"].items():
            program = torch.export.load(stored["FOLDER"] / f"{{name}}.pt2").module()
            torch.testing.assert_close(program(*make_inputs()), model(*make_inputs()))
        assert len(stored["PROGRAMS"]) == 4
    """
    run_python(code, ARCHLOAD_PATH=returning_root)


@pytest.mark.parametrize("op", ["store_cache", "rotary_embedding"])
def test_two_views_of_one_pool_can_enter_compiled_code(torch, device, compiled, op):
    k, v, table = torch.randn(3, 64, 32, device=device)
    slots = torch.tensor([5, 9, 63], device=device)
    shape, cut, call = {
        "store_cache": (
            (4, 64, 32),
            lambda pool: (pool[0], pool[1]),
            lambda a, b: ops.store_cache(k[:3], v[:3], a, b, slots),
        ),
        "rotary_embedding": (
            (4, 128),
            lambda x: (x[:3, :64], x[:3, 64:96]),
            lambda a, b: ops.rotary_embedding(slots, a, b, 32, table),
        ),
    }[op]
    before = torch.randn(shape, device=device)
    call(*cut(expected := before.clone()))
    compiled(call, "inductor")(*cut(from_outside := before.clone()))
    compiled(lambda pool: call(*cut(pool)), "inductor")(from_inside := before.clone())
    assert torch.equal(from_outside, expected)
    assert torch.equal(from_inside, expected)


# Each gets views that start inside a pool, which Inductor by itself gets wrong.
WRITES_TO_VIEWS = {
    "read_later": lambda ops, a, b: ops.sum_all([a.clone(), (ops.scale_all([a], 2), a)[1]]),
    "halves": lambda ops, a, b: ops.add_to_both(a[0], a[1], b[0]),
    "twice": lambda ops, a, b: ops.add_to_both(a[1], a[1], b[0]),
    "transposed": lambda ops, a, b: ops.scale_all([a.view(4, 2).mT], 2),
    "sliced": lambda ops, a, b: ops.scale_all([a[1:], b], 2),
    "indexed": lambda ops, a, b: ops.scale_all(
        [b, a.index_put_([a.new_ones(1).long()], a[0] * 2)], 2
    ),
}


@pytest.mark.parametrize("mode", ["enable_grad", "inference_mode"])
def test_an_input_that_starts_inside_its_storage_is_written_in_place(
    torch, training, compiled, mode
):
    def write_all(*views):
        return [
            write(training, *views[2 * at : 2 * at + 2])
            for at, write in enumerate(WRITES_TO_VIEWS.values())
        ]

    def outcome(function):
        pool = torch.arange(112, dtype=torch.float64).view(14, 2, 4)
        return function(*(pool[row] for row in range(1, 13))), pool

    with getattr(torch, mode)():
        torch.testing.assert_close(outcome(compiled(write_all, "inductor")), outcome(write_all))


@pytest.mark.parametrize("mode", ["enable_grad", "inference_mode"])
def test_a_copy_that_the_compiler_drops_keeps_its_values(torch, training, compiled, mode):
    def write_clones(pool, part, other):
        whole = [pool[1].clone(), part.clone(), part * 1]
        sliced = [other.clone(), other + 0, other * torch.ones_like(other), pool[:, 0] / 1]
        training.scale_all(whole + [each[1] for each in sliced], 2)
        return [each + 5 for each in whole + sliced], whole[0]

    def outcome(function):
        pool, *others = (torch.arange(24.0, dtype=torch.float64).view(3, 2, 4) for _ in range(3))
        return function(pool, others[0][1], others[1][2]), pool, others

    with getattr(torch, mode)():
        torch.testing.assert_close(
            outcome(compiled(write_clones, "inductor")), outcome(write_clones)
        )


@pytest.mark.parametrize("mode", ["enable_grad", "inference_mode"])
def test_what_is_read_before_a_write_keeps_the_old_values(torch, device, compiled, mode):
    def step(x, residual, weight, trained):
        made = x.cumsum(1)
        before = [x * weight, residual[1] + 1, made.mT * 3]
        ops.fused_add_rmsnorm(x, residual, weight)
        ops.fused_add_rmsnorm(made[:1], residual[:1], weight)
        return [-each for each in (*before, x, made, trained)]

    def outcome(function):
        torch.manual_seed(0)
        inputs = [torch.randn(shape, device=device) for shape in ((2, 8), (2, 8), 8)]
        return function(*inputs, torch.ones(2, device=device, requires_grad=True)), inputs

    with getattr(torch, mode)():
        torch.testing.assert_close(outcome(compiled(step, "inductor")), outcome(step))


@pytest.mark.parametrize("trains", [False, True])
def test_writing_a_copy_leaves_the_original(torch, training, compiled, trains):
    def step(weight, *inputs):
        training.scale_all([*inputs, inputs[4].clone()], 2)
        first, second, third, fourth, fifth = inputs
        made = torch.empty_like(fourth).copy_(fourth)
        copies = [first.clone(), 1 * second, third + torch.zeros_like(third), made]
        for each in copies:
            training.scale_all([each], 3)
        both = torch.cat([fifth, fifth], 1).split(2, 1)[1].clone()
        training.add_to_both(both, both, first)
        return [-each for each in (weight, both, *copies)]

    def outcome(function):
        inputs = [torch.arange(4.0, dtype=torch.float64).view(2, 2) + at for at in range(5)]
        return function(torch.ones(2, requires_grad=trains), *inputs), inputs

    fast = compiled(step, "inductor")
    torch.testing.assert_close(outcome(fast), outcome(step))


def test_an_input_that_is_copied_to_another_before_a_write_keeps_its_values(
    torch, training, compiled
):
    def step(x, old):
        training.scale_all([x], 2)
        old.copy_(x)
        training.scale_all([x], 3)

    x, old = torch.ones(2, 2, dtype=torch.float64), torch.zeros(2, 2, dtype=torch.float64)
    compiled(step, "inductor")(x, old)
    assert (x.unique().item(), old.unique().item()) == (6, 2)


def test_fused_loops_stay_in_order_with_ops(torch, training, compiled):
    def step(x, total, other):
        _, right = torch.cat([training.times(total, [1.5, -1.0]), other.mT], 1).split(2, 1)
        wide = torch.cat([other.mT, right], 1)
        before = training.square(total, wide[:, :2], 0.5, None)
        training.scale_all([wide[:, :2], wide[:, 2:]], 0.5)
        twice = training.twice(x, total)
        halves = torch.cat([other, total], 1).split(2, 1)
        return [-each for each in (other, wide[:, :2], wide[:, 2:], before, twice, *halves)]

    def outcome(function):
        inputs = [torch.arange(4.0, dtype=torch.float64).view(2, 2) + at for at in range(3)]
        return function(*inputs), inputs

    torch.testing.assert_close(outcome(compiled(step, "inductor")), outcome(step))


@pytest.mark.parametrize("mode", ["enable_grad", "inference_mode"])
def test_views_that_are_taken_inside_are_not_copied(torch, training, compiled, mode):
    def write(pool):
        training.add_to_both(pool[0], pool[1], pool.new_empty(4))
        training.scale_all([column := pool[:, 1].contiguous(), (made := pool.exp())[1]], 2)
        return column, made

    fast = compiled(write, "inductor")
    with getattr(torch, mode)():
        fast(pool := torch.ones(2, 4, dtype=torch.float64))
        with torch.profiler.profile() as profile:
            fast(pool)
    names = " ".join(event.name for event in profile.events())
    assert "add_to_both" in names
    assert "copy" not in names


def test_numbers_that_change_need_no_new_graph(torch, device, training, compiled):
    rows, seeds = torch.rand(4, 50, device=device), torch.arange(4, device=device)
    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    floats, ints = (0.5, 0.6, 0.7, 0.8, 0.9), (3, 4, 5, 6, 7)
    for call, values in [
        (lambda heat: ops.sample(rows, heat, seeds=seeds), floats),
        (lambda k: ops.sample(rows, top_k=k, seeds=seeds), ints),
        (lambda k: ops.top_k_renorm_probs(rows, k), ints),
        (lambda p: ops.top_p_renorm_probs(rows, p), floats),
        (lambda scale: training.square(x, scale=scale), floats),
        (lambda factor: training.times(x, [2, factor]), floats),
    ]:
        fast = compiled(call, "inductor" if device == "cuda" else "aot_eager")
        for turn, value in enumerate(values):
            with torch.compiler.set_stance("fail_on_recompile" if turn > 1 else "default"):
                results = fast(value), call(value)
            torch.testing.assert_close(*results)
            if results[1].requires_grad:
                torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in results))


def test_a_cuda_graph_never_replays_an_old_number(cuda_torch, compiled):
    x, weight = cuda_torch.ones(2, 8, device="cuda"), cuda_torch.ones(8, device="cuda")
    fast = compiled(
        lambda x, eps: ops.rmsnorm(x * 1, weight, eps) + 1, "inductor", mode="reduce-overhead"
    )
    for eps in 0.5, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0:
        assert fast(x, eps)[0, 0].item() == pytest.approx(1 + (1 + eps) ** -0.5, rel=1e-4)


def test_the_kernel_takes_its_floats_from_wherever_they_lie(torch, device):
    x, weight = torch.ones(2, 8, device=device), torch.ones(8, device=device)
    archload.torch.register("common_ops", "archload")
    kernel = torch.ops.archload_kernels.rmsnorm_op.returning_with_floats
    key = int(kernel._schema.arguments[-1].name.removeprefix("key_"))
    floats = torch.tensor([0.0, 3.0, 0.0], dtype=torch.float64, device=device)[1::2]
    torch.testing.assert_close(kernel(x, weight, 0.0, None, False, floats, key), x / 2)


def test_every_type_of_result_compiles_and_exports(torch, returning, compiled):
    class Model(torch.nn.Module):
        def forward(self, x):
            rest, first = returning.first(x)
            _, again = returning.first(x, rest)
            return rest * first + again + returning.count(x), returning.is_matrix(x)

    example = torch.ones(4)
    for traced in (
        compiled(Model(), dynamic=True),
        torch.export.export(Model(), (example,)).module(),
    ):
        for x in example, torch.tensor([2.0, 3, 4, 5]):
            torch.testing.assert_close(traced(x), Model()(x))


def test_tracing_never_looks_into_the_table_of_modules(torch):
    """Dynamo would copy it, and fail if an import changed it meanwhile."""
    logits = torch.randn(2, 8)
    traced = torch._dynamo.explain(lambda x: ops.sample(ops.rmsnorm(x, x[0]), top_k=2))(logits)
    assert traced.graph_count == 1
    assert [guard.name for guard in traced.out_guards if ".modules" in guard.name] == []


def test_a_compiled_graph_calls_only_the_hosts_kernel(torch, compiled):
    x, weight = torch.randn(2, 8), torch.randn(8)
    fast = compiled(lambda x: ops.rmsnorm(x, weight), "inductor")
    for _ in range(2):
        torch.testing.assert_close(fast(x), ops.rmsnorm(x, weight))
    files = set()
    sys.setprofile(lambda frame, event, _: files.add(frame.f_code.co_filename))
    try:
        fast(x)
    finally:
        sys.setprofile(None)
    assert files
    assert not [file for file in files if file.startswith(os.path.dirname(archload.__file__))]
