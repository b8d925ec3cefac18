"""Times the plugin of examples/triton against Triton's own launcher, on a GPU.

archload build examples/triton/triton_ops.py --gpu sm90 --output ROOT
python bench/triton/against_launcher.py ROOT
"""

import importlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from subprocess import PIPE
from typing import Any

import torch

import archload

HERE = Path(__file__).parent
EXAMPLES = HERE.parent.parent / "examples" / "triton"
sys.path += [str(HERE.parent / "python"), str(EXAMPLES)]

from in_turn import Sampler, compare  # noqa: E402

# PyTorch and CUDA have started before the clock does.
FIRST_RESULT = """
import sys, time, torch
x = torch.randn(64, 1024, device="cuda").half()
torch.cuda.synchronize()
print(flush=True)
input()
start = time.perf_counter()
import {}
imported = time.perf_counter()
{}
torch.cuda.synchronize()
end = time.perf_counter()
print(end - start, end - imported)
"""
OURS = FIRST_RESULT.format("archload", "archload.open('triton_ops', roots=sys.argv[1]).softmax(x)")
TRITONS = FIRST_RESULT.format(
    "triton_ops", "triton_ops.softmax_kernel[(64,)](x, torch.empty_like(x), 1024, 1024, BLOCK=1024)"
)


def gpu_time(call: Callable[[], Any], launches: int = 20) -> Sampler:
    call()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(launches):
            call()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def sample() -> float:
        graph.replay()  # keeps the GPU busy until the timed one is queued
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / launches

    return sample


def host_time(call: Callable[[], Any], calls: int = 500) -> Sampler:
    def sample() -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start) / calls

    return sample


def compare_gpu_time(title: str, ours: Any, tritons: Any, *tensors: Any) -> None:
    samplers = [gpu_time(partial(each, *tensors)) for each in (ours, tritons)]
    compare(f"GPU time, {title}", samplers[0], "Triton", samplers[1], rounds=15)


def start(code: str, root: str, cache: str) -> "subprocess.Popen[str]":
    variables = os.environ | {"TRITON_CACHE_DIR": cache, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", code, root]
    return subprocess.Popen(command, env=variables, stdin=PIPE, stdout=PIPE, text=True)


def compare_first_results(root: str) -> None:
    """The processes start together, and are then timed one after another."""
    with tempfile.TemporaryDirectory() as caches:
        rounds = [
            [start(code, root, f"{caches}/{round}") for code in (OURS, TRITONS, TRITONS)]
            for round in range(3)
        ]
        for process in itertools.chain(*rounds):
            assert process.stdout and process.stdout.readline()
        printed = [[each.communicate("\n")[0].split() for each in round] for round in rounds]
    for column, title in enumerate(["with imports", "after imports"]):
        ours, cold, warm = (
            statistics.median(float(words[column]) * 1e3 for words in side)
            for side in zip(*printed, strict=True)
        )
        print(
            f"First result, {title}: archload {ours:.1f} ms, Triton {cold:.0f} ms from a cold "
            f"cache ({cold / ours:.0f} times), {warm:.0f} from a warm one ({warm / ours:.0f} times)"
        )


def random(*shape: int) -> Any:
    return torch.randn(shape, dtype=torch.float16, device="cuda")


def main(root: str) -> None:
    ops, module = archload.open("triton_ops", roots=root), importlib.import_module("triton_ops")
    for title, x in {
        "8192 x 4096": random(8192, 4096),
        "8191 x 3001": random(8191, 3001),
        "8192 x 4096, unaligned": random(8192, 4097)[:, 1:],
        "1 x 1": random(1, 1),
    }.items():
        out, gradient = random(*x.shape), random(*x.shape)
        compare_gpu_time(f"softmax {title}", ops.softmax, module.softmax, x, out)
        backward = ops.softmax_backward, module.softmax_backward
        compare_gpu_time(f"its gradient {title}", *backward, gradient, out, random(*x.shape))
    for m, k, n in (4096, 4096, 4096), (256, 512, 512), (2047, 2049, 2051), (1, 1, 1):
        tensors = random(m, k), random(k, n), random(m, n)
        compare_gpu_time(f"matmul {m} x {k} x {n}", ops.matmul, module.matmul, *tensors)

    # Triton's side is the bare launch, with its sizes worked out beforehand.
    x, out, kernel = random(4, 1024), random(4, 1024), module.softmax_kernel
    ours = host_time(lambda: ops.softmax(x, out))
    tritons = host_time(lambda: kernel[(4,)](x, out, 1024, 1024, BLOCK=1024))
    compare("Host time, output passed", ours, "Triton", tritons, rounds=31)
    ours = host_time(lambda: ops.softmax(x))
    tritons = host_time(lambda: kernel[(4,)](x, torch.empty_like(x), 1024, 1024, BLOCK=1024))
    compare("Host time, output allocated", ours, "Triton", tritons, rounds=31)


if __name__ == "__main__":
    main(sys.argv[1])
    compare_first_results(sys.argv[1])
