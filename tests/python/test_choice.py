"""Declined calls, and ops that the chosen variant lacks. test_jax.py has them under JAX."""

import shutil
import sys

import numpy as np
import pytest
import torch

import archload
from support import REVERSE_SOURCE, run

SIZES_AND_TAKERS = (2, 8), (3, 64)


@pytest.fixture(scope="module")
def choice(choice_root):
    return archload.open("choice", roots=choice_root)


def test_a_declined_call_goes_on_or_says_why(choice, choice_root):
    for size, taker in SIZES_AND_TAKERS:
        out, by = choice.triple(np.ones(size, np.float32))
        assert (out.tolist(), by) == ([3] * size, taker)
    assert [(each.variant, each.ops) for each in choice.report("cpu").candidates] == [
        ("sm100", ["triple"]),
        ("generic", ["triple", "triple_backward"]),
    ]
    assert [info.name for info in choice.ops("cpu")] == ["triple", "triple_backward"]
    with pytest.raises(ValueError, match=r"declines the call: the size is odd.*strict mode"):
        archload.open("choice", roots=choice_root, strict=True).triple(np.ones(3, np.float32))


@pytest.mark.parametrize("compiled", [False, True])
def test_pytorch_takes_the_backward_op_from_a_later_variant(choice, compiled):
    op = choice.triple
    if compiled:
        op = torch.compile(
            lambda x: choice.triple(x), backend="aot_eager", dynamic=True, fullgraph=True
        )
    for size, taker in SIZES_AND_TAKERS:
        x = torch.ones(size, requires_grad=True)
        out, by = op(x)
        out.sum().backward()
        assert (out.tolist(), by.item(), x.grad.tolist()) == ([3] * size, taker, [3] * size)


def test_the_fingerprint_covers_every_variant_that_a_call_can_reach(choice_root, tmp_path):
    shutil.copytree(choice_root, tmp_path / "root")
    seen = set()
    for path in "generic/choice.so", "sm80/choice.cu", "sm80/choice.cu", "unrelated":
        seen.add(archload.open("choice", roots=tmp_path / "root")._fingerprint())
        (tmp_path / "root" / path).parent.mkdir(exist_ok=True)
        with (tmp_path / "root" / path).open("ab") as file:
            file.write(b" ")
    assert len(seen) == 4


def test_verify_does_not_count_a_declined_example_as_wrong(choice_root):
    command = sys.executable, "-m", "archload", "verify", "choice", "--root", choice_root
    said = run(*command, env={"CUDA_VISIBLE_DEVICES": "-1"}).stdout
    assert "absent: it declines the call: the size is odd" in said


FOR_EVEN_SIZES = """
const char* why_not(const archload::Context&, archload::MutableTensor vector) {
  return vector.numel() % 2 == 0 ? nullptr : "the size is odd";
}
ARCHLOAD_DECLINES(reverse, why_not)
"""
AGAIN = """
void again(const archload::Context& call, archload::MutableTensor vector) { reverse(call, vector); }
ARCHLOAD_OP(again, "vector")
ARCHLOAD_SCRATCH(again, reverse_scratch)
"""


@pytest.mark.parametrize("beforehand", [True, False])
def test_a_graph_captures_first_calls_that_later_variants_take(cuda_torch, tmp_path, beforehand):
    gpu, code = "sm{}{}".format(*torch.cuda.get_device_capability()), REVERSE_SOURCE.read_text()
    root = tmp_path / "source"
    for folder, text in (
        (gpu, f"#define OFFSET 100\n{code}{FOR_EVEN_SIZES}"),
        ("generic", code + AGAIN),
    ):
        (root / folder).mkdir(parents=True)
        (root / folder / "reverse.cu").write_text(text)
    if beforehand:
        run(sys.executable, "-m", "archload", "build", root, "--gpu", gpu, "-o", tmp_path / "built")
        root = tmp_path / "built"
    plugin = archload.open("reverse", roots=root, jit=not beforehand)
    plugin.load("cuda")

    even, odd, other = (torch.arange(size, device="cuda").float() for size in (2, 3, 2))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        plugin.reverse(even)
        plugin.reverse(odd)
        plugin.again(other)
    for expected in ([101, 100], [2, 1, 0], [1, 0]), ([200, 201], [0, 1, 2], [0, 1]):
        graph.replay()
        assert (even.tolist(), odd.tolist(), other.tolist()) == expected
