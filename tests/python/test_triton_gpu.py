"""Plugins of Triton kernels on a GPU, against Triton's own launcher."""

import json
import shutil
import sys

import pytest

import archload
from support import import_for_gpu, run, skip_for_gpu
from triton_support import CASES, EXAMPLES, build, imported


@pytest.fixture(scope="module")
def plugin_of(tmp_path_factory):
    if archload.gpu_count() == 0:
        skip_for_gpu("there is no GPU")
    import_for_gpu("triton")

    def of(*paths):
        root = tmp_path_factory.mktemp("root")
        for path in paths:
            build(path, "sm{}{}".format(*archload.gpu_capability(0)), root)
        return archload.open(paths[0].stem, roots=root), *map(imported, paths)

    return of


@pytest.fixture(scope="module")
def example(plugin_of):
    return plugin_of(EXAMPLES / "triton_ops.py")


@pytest.fixture
def random(cuda_torch):
    def of(*shape, dtype="float16", skipped=0):
        flat = cuda_torch.randn(
            cuda_torch.Size(shape).numel() + skipped,
            dtype=getattr(cuda_torch, dtype),
            device="cuda",
        )
        return flat[skipped:].view(shape)

    return of


def checked(ours, tritons, *inputs):
    result = ours(*inputs)
    expected = result.new_full(result.shape, 7)
    tritons(*inputs, expected)
    assert result.equal(expected)
    return result


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 4096), (33, 1), (33, 777), (64, 1000), (7, 2048)])
def test_softmax_has_tritons_bits(example, random, cuda_torch, shape, dtype):
    ops, module = example
    rows, width = shape
    plain, shifted = (random(*shape, dtype=dtype, skipped=count) for count in (0, 1))
    padded, odd = (random(rows, count, dtype=dtype) for count in (4096, width + 3))
    for x in plain, shifted, padded[:, :width], odd[:, :width], odd[:, 3:]:
        out = checked(ops.softmax, module.softmax, x)
        cuda_torch.testing.assert_close(out, x.softmax(-1))
    for pair in (plain, out), (shifted, out), (out, shifted), (shifted, shifted):
        checked(ops.softmax_backward, module.softmax_backward, *pair)


@pytest.mark.parametrize("sizes", [(1, 1, 1), (256, 512, 512), (77, 33, 129), (300, 64, 1)])
def test_matmul_has_tritons_bits(example, random, cuda_torch, sizes):
    (ops, module), (m, k, n) = example, sizes
    for skipped in 0, 1:
        a, b = random(m, k, skipped=skipped), random(k, n)
        out = checked(ops.matmul, module.matmul, a, b)
        cuda_torch.testing.assert_close(out, (a.double() @ b.double()).half(), atol=1e-2, rtol=2e-3)


def test_offsets_past_32_bits(example, random):
    ops, module = example
    x = random(2**19 + 3, 4096)
    assert checked(ops.softmax, module.softmax, x)[-1].float().sum().item() == pytest.approx(
        1, 0.01
    )
    for stride in 2**31, 2**31 + 1:
        checked(ops.softmax, module.softmax, x.as_strided((2, 4096), (stride, 1)))
    checked(ops.softmax_backward, module.softmax_backward, x, x)
    checked(ops.matmul, module.matmul, x, random(4096, 16))


def test_it_has_gradients_and_compiles(example, random, cuda_torch, compiled):
    x, weights = random(8, 300, dtype="float32").requires_grad_(), random(8, 300, dtype="float32")
    [expected] = cuda_torch.autograd.grad(x.softmax(-1), x, weights)
    op = example[0].softmax
    for softmax in op, compiled(lambda x: op(x)):
        cuda_torch.testing.assert_close(
            cuda_torch.autograd.grad(softmax(x), x, weights)[0], expected
        )


def test_hopper_has_a_kernel_of_its_own_even_in_a_graph(plugin_of, random, cuda_torch):
    if archload.gpu_capability(0) != (9, 0):
        pytest.skip("this GPU is not 9.0")
    ops, hopper, _ = plugin_of(EXAMPLES / "sm90" / "linear.py", EXAMPLES / "generic" / "linear.py")
    pairs = [(random(300, width), random(200, width)) for width in (72, 77)]
    ops.load()
    with cuda_torch.cuda.graph(graph := cuda_torch.cuda.CUDAGraph()):
        outs = [ops.linear(*pair) for pair in pairs]
    graph.replay()
    for (x, weight), out in zip(pairs, outs, strict=True):
        expected = (x.double() @ weight.double().T).half()
        cuda_torch.testing.assert_close(out, expected, atol=1e-2, rtol=2e-3)
    assert checked(ops.linear, hopper.linear, *pairs[0]).equal(outs[0])


def test_scratch_descriptors_and_tuning(plugin_of, random, cuda_torch, tmp_path):
    source = tmp_path / CASES.name
    shutil.copy(CASES, source)
    rows = json.loads(run(sys.executable, "-m", "archload", "tune", source, "--json").stdout)[
        "rows"
    ]
    assert [row["sizes"] for row in rows] == [{"count": 256}, {"count": 65536}]
    ops, _ = plugin_of(source)
    x = cuda_torch.zeros(4096, device="cuda")
    ops.fill(x)
    assert ops.total(x, scale=4).item() == 8192
    square, wide = random(32, 32, dtype="float32"), random(80, 72, dtype="bfloat16")
    assert ops.copy(square.T).equal(square.T) and ops.tile(wide).equal(wide[:64, :64])
