"""What archload costs in Python, each figure beside its peer in one run.

Needs torch, ninja, apache-tvm-ffi and cuda-pathfinder. A peer that cannot run is shown as missing.
"""

import importlib.util
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from timeit import Timer

import peers
import torch
from in_turn import Sampler, compare

import archload
import archload.ops

CHAIN = 100


def host_time(statement: str, calls: int, **names: object) -> Sampler:
    """Seconds a call. The GPU's queue starts empty and never fills, so nothing waits for it."""
    timer = Timer(statement, globals=names)

    def sample() -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return timer.timeit(calls) / calls

    return sample


def import_time(module: str, bytecode_folder: str) -> Sampler:
    """Seconds for the import statement alone, in a new interpreter with cached bytecode."""
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    env = {**os.environ, "PYTHONPYCACHEPREFIX": bytecode_folder, "PYTHONDONTWRITEBYTECODE": ""}
    return lambda: float(subprocess.check_output([sys.executable, "-c", code], env=env))


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def compare_no_ops(device: str) -> None:
    import tvm_ffi
    import tvm_ffi.testing

    plugin = archload.open("no_op", sources=Path(__file__).with_name("no_op.cu"))
    tensors = {name: torch.zeros(4, device=device) for name in "abc"}
    theirs = host_time("f(a, b, c)", 10_000, f=tvm_ffi.get_global_func("testing.nop"), **tensors)
    for title, op in ("no-op", plugin.no_op), ("untracked no-op", plugin.no_op.tracked(False)):
        ours = host_time("f(a, b, c)", 10_000, f=op, **tensors)
        compare(f"{title} with three {device} tensors", ours, "apache-tvm-ffi", theirs, 51)

    returning = plugin.returning_no_op, peers.tvm_returning_no_op()
    assert all(isinstance(function(tensors["a"]), torch.Tensor) for function in returning)
    ours, theirs = (host_time("f(a)", 2000, f=function, **tensors) for function in returning)
    compare(f"no-op that returns a {device} tensor", ours, "apache-tvm-ffi", theirs, 51)


def compare_rmsnorms() -> None:
    x, weight, out = (
        torch.randn(shape, device="cuda", dtype=torch.bfloat16)
        for shape in [(1, 4096), (4096,), (1, 4096)]
    )
    rms_norm, rmsnorm = torch.nn.functional.rms_norm, archload.ops.rmsnorm
    torch.testing.assert_close(
        rmsnorm(x, weight, 1e-6, out=out), rms_norm(x, (4096,), weight, 1e-6)
    )
    theirs = host_time("f(x, (4096,), w, 1e-6)", 200, f=rms_norm, x=x, w=weight)
    for call in "rmsnorm(x, w)", "rmsnorm(x, w, out=out)":
        ours = host_time(call, 200, rmsnorm=rmsnorm, x=x, w=weight, out=out)
        compare(f"{call}, 1 x 4096 in bf16", ours, "PyTorch", theirs, 301)

    # A graph of many calls, since entering compiled code has a price of its own, whatever it holds.
    def chain(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        for _ in range(CHAIN):
            x = rmsnorm(x, weight)
        return x

    compiled = torch.compile(chain, fullgraph=True)
    torch.testing.assert_close(compiled(x, weight), chain(x, weight))
    whole = host_time("f(x, w)", 2, f=compiled, x=x, w=weight)
    title = f"rmsnorm(x, w) inside torch.compile, a graph of {CHAIN}"
    compare(title, lambda: whole() / CHAIN, "eager PyTorch", theirs, 301)


def compare_knns() -> None:
    x, y = (torch.randn(rows, 3, device="cuda", requires_grad=True) for rows in (8, 4))
    knns = runpy.run_path(str(peers.NEIGHBORS / "neighbors.py"))["ops"].knn, peers.extension_knn()
    torch.testing.assert_close(
        *(torch.autograd.grad(knn(x, y, 2)[0].sum(), (x, y)) for knn in knns)
    )
    names = {"x": x, "y": y, "grad": torch.autograd.grad, "ones": torch.ones(4, 2, device="cuda")}
    for title, call in [
        ("kNN with autograd on", "f(x, y, 2)"),
        ("kNN and its backward pass", "grad(f(x, y, 2)[0], (x, y), ones)"),
    ]:
        ours, theirs = (host_time(call, 100, f=knn, **names) for knn in knns)
        compare(title, ours, "cpp_extension", theirs, 101)


def main() -> None:
    has_gpu = torch.cuda.is_available()
    gpu = torch.cuda.get_device_name() if has_gpu else "no GPU"
    print(f"Python {sys.version.split()[0]}, PyTorch {torch.__version__}, {gpu}")
    if is_installed("tvm_ffi"):
        for device in ["cpu", "cuda"] if has_gpu else ["cpu"]:
            compare_no_ops(device)
    else:
        print("no-op: apache-tvm-ffi is missing")
    if has_gpu:
        compare_rmsnorms()
        compare_knns()
    else:
        print("rmsnorm and kNN: a GPU is missing")
    if is_installed("cuda.pathfinder"):
        with tempfile.TemporaryDirectory() as folder:
            ours, peer = (import_time(name, folder) for name in ("archload", "cuda.pathfinder"))
            compare("import", ours, "cuda-pathfinder", peer, 15)
    else:
        print("import: cuda-pathfinder is missing")


if __name__ == "__main__":
    main()
