"""The cost of a no-op in this package, beside its cost in another release's, in one run.

Each argument is a folder that holds an `archload` package, such as build/python. Needs torch.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path
from timeit import Timer

CALLS = 1000
TITLES = "plugin.no_op(a, b, c)", "torch.ops.NAME.no_op(a, b, c)"
SOURCE = """
#include <archload/plugin.hpp>
void no_op(const archload::Context&, archload::MutableTensor, archload::Tensor, archload::Tensor) {}
ARCHLOAD_OP(no_op, "out, a, b")
ARCHLOAD_PLUGIN(no_op, "1.0")
"""


def serve(folder: str, source: Path, pipe: Connection) -> None:
    """Answers each request with the seconds of each way to call."""
    sys.path.insert(0, folder)
    import torch

    import archload.torch

    plugin = archload.open("no_op", sources=source)
    tensors = {name: torch.zeros(4) for name in "abc"}
    functions = plugin.no_op, archload.torch.register(plugin).no_op
    timers = [Timer("f(a, b, c)", globals={"f": each, **tensors}) for each in functions]
    while pipe.recv():
        pipe.send([timer.timeit(CALLS) / CALLS for timer in timers])


def sample_in_turn(folders: list[str], source: Path, rounds: int) -> list[list[list[float]]]:
    """By round, folder and way to call."""
    spawning = multiprocessing.get_context("spawn")
    pipes = []
    for folder in folders:
        ours, theirs = spawning.Pipe()
        spawning.Process(target=serve, args=(folder, source, theirs), daemon=True).start()
        theirs.close()
        pipes.append(ours)

    def ask(pipe: Connection) -> list[float]:
        pipe.send(True)
        return list(pipe.recv())

    samples = [[ask(pipe) for pipe in pipes] for _ in range(rounds)]
    for pipe in pipes:
        pipe.send(False)
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old")
    parser.add_argument("new")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "no_op.cpp")
        source.write_text(SOURCE)
        # Where a process happens to load its libraries changes its time by a tenth.
        runs = [sample_in_turn([args.old, args.new], source, 200) for _ in range(7)]
    for way, title in enumerate(TITLES):
        old, new = (
            statistics.median(min(sample[side][way] for sample in run) for run in runs) * 1e6
            for side in (0, 1)
        )
        print(f"{title}: old {old:.3f} µs, new {new:.3f} µs, ratio {new / old:.2f}")


if __name__ == "__main__":
    main()
