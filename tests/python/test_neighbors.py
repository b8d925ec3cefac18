"""examples/neighbors on a GPU, and what returning ops do only there."""

import ctypes
import runpy
import threading

import pytest

import archload
from support import CHECKOUT

EXAMPLE = CHECKOUT / "examples" / "neighbors" / "neighbors.py"


@pytest.fixture(scope="module")
def plugin():
    return runpy.run_path(str(EXAMPLE))["ops"]


@pytest.fixture
def torch(cuda_torch):
    cuda_torch.manual_seed(0)
    return cuda_torch


def clouds(torch, dtype, points=300, queries=70, **options):
    return [
        torch.randn(count, 3, device="cuda", dtype=dtype, **options) for count in (points, queries)
    ]


def squared_distances(x, y):
    return (y.double()[:, None] - x.double()).square().sum(-1)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_knn_and_its_gradients_match_pytorch(torch, plugin, dtype):
    x, y = clouds(torch, getattr(torch, dtype), requires_grad=True)
    distances, indices = plugin.knn(x, y, 8)
    expected = squared_distances(x, y).topk(8, largest=False)
    assert torch.equal(indices, expected.indices)
    torch.testing.assert_close(distances, expected.values.to(x.dtype))
    torch.testing.assert_close(
        *(torch.autograd.grad(each.sum(), (x, y)) for each in (distances, expected.values))
    )


@pytest.mark.parametrize("radius", [0, 0.5, 99])
def test_radius_search_matches_pytorch(torch, plugin, radius):
    x, y = clouds(torch, torch.float64)
    expected = (squared_distances(x, y) <= radius**2).nonzero()
    assert torch.equal(plugin.radius_search(x, y, radius), expected)
    assert plugin.radius_search(x, y[:0], radius).shape == (0, 2)


def test_gradcheck_and_opcheck(torch, plugin):
    x, y = clouds(torch, torch.float64, 12, 5, requires_grad=True)
    registered = archload.torch.register(plugin)
    for ops in plugin, registered:
        assert torch.autograd.gradcheck(lambda x, y, ops=ops: ops.knn(x, y, 3)[0], (x, y))
    assert set(torch.library.opcheck(registered.knn.default, (x, y, 3)).values()) == {"SUCCESS"}
    results = torch.library.opcheck(registered.radius_search.default, (x.detach(), y.detach(), 1.0))
    assert set(results.values()) == {"SUCCESS"}


def test_knn_runs_in_a_cuda_graph(torch, plugin):
    x, y = clouds(torch, torch.float32)
    plugin.knn(x, y, 4)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = plugin.knn(x, y, 4)
    y.normal_()
    graph.replay()
    torch.testing.assert_close(captured, plugin.knn(x, y, 4), rtol=0, atol=0)


def test_both_compile_as_one_graph(torch, plugin):
    def loss(x, y):
        return plugin.knn(x * 2, y, 4)[0].mean(), plugin.radius_search(x, y, 0.5) + 1

    compiled = torch.compile(loss, fullgraph=True, dynamic=True)
    for points in 50, 90:
        args = clouds(torch, torch.float32, points, requires_grad=True)
        torch.testing.assert_close(compiled(*args), loss(*args))
        torch.testing.assert_close(
            *(torch.autograd.grad(f(*args)[0], args) for f in (compiled, loss))
        )


def test_a_written_list_is_the_same_under_inductor(torch, returning):
    scale_each = returning.scale_each

    def step(a, b):
        tensors = [a, b + 1]
        scale_each(tensors, [2.0, 3.0])
        return tensors[0] + tensors[1]

    eager, compiled = ([torch.ones(4), torch.ones(4)] for _ in range(2))
    assert (
        step(*eager).tolist() == torch.compile(step, fullgraph=True)(*compiled).tolist() == [8] * 4
    )
    torch.testing.assert_close(eager, compiled)


def test_outputs_follow_a_named_stream_and_cupy(torch, cupy, plugin):
    x, y = clouds(torch, torch.float32)
    expected = plugin.knn(x, y, 4)[1]
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    on_stream = plugin.knn.on(stream=stream)(x, y, 4)[1]
    from_cupy = plugin.knn(cupy.asarray(x), cupy.asarray(y), 4)[1]
    torch.cuda.synchronize()
    assert isinstance(from_cupy, cupy.ndarray)
    assert on_stream.tolist() == from_cupy.tolist() == expected.tolist()


def test_wrong_arguments_are_named(torch, plugin):
    x, y = clouds(torch, torch.float32)
    for args, message in [
        ((x, y[:, :2], 4), r"'y' must have shape \[any, 3\]"),
        ((x, y.half(), 4), "'y' must be float32, not float16"),
        ((x.int(), y, 4), "'x' must be float32, float64, float16 or bfloat16, not int32"),
        ((x[::2], y, 4), "'x' must be contiguous"),
        ((x, y, -1), "'k' gives the negative size -1"),
    ]:
        with pytest.raises(archload.InvalidArgumentError, match=f"^neighbors.knn: {message}"):
            plugin.knn(*args)
    assert plugin.knn(x, y, 4)[0].isfinite().all()


def test_a_thread_gets_its_context_back(torch, plugin):
    driver = ctypes.CDLL("libcuda.so.1")
    x, y = clouds(torch, torch.float32)
    expected = plugin.knn(x, y, 4)
    outputs = [torch.zeros_like(each) for each in expected]
    torch.cuda.synchronize()
    context = ctypes.c_void_p(1)

    def call_without_a_context():
        plugin.op("knn").on(stream=0)(x, y, 4, *outputs)
        driver.cuCtxGetCurrent(ctypes.byref(context))

    thread = threading.Thread(target=call_without_a_context)
    thread.start()
    thread.join()
    assert context.value is None
    torch.testing.assert_close(tuple(outputs), expected)
