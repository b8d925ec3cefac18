"""Checks each way of computing a case against float64, and times it in CUDA graphs."""

from __future__ import annotations

import itertools
import statistics
from dataclasses import dataclass

import torch
from cases.base import Case, Function, Tensors

# Several times an L2 cache. Shapes too small to fill this in MOST_SETS launches stay cached.
ROTATION_BYTES = 256 << 20
MOST_SETS = 64
LEAST_LAUNCHES = 6
CAPTURES = 3
ROUNDS = 2
REPLAYS = 3

Pool = tuple[int, int]


class WrongResultError(Exception):
    pass


@dataclass
class Contestant:
    name: str
    function: Function
    formula: Function | None = None  # where it differs from the case's


def reference(case: Case, formula: Function, tensors: Tensors) -> Tensors:
    wide = (x.double() if x.is_floating_point() else x.clone() for x in tensors)
    return case.comparable(tensors, formula(*wide))


def worst_error(case: Case, function: Function, tensors: Tensors, expected: Tensors) -> float:
    """The largest error of any result, relative to that result's largest value."""
    results = case.comparable(tensors, function(*(x.clone() for x in tensors)))
    errors = [
        (got.double() - want).abs().max() / want.abs().max()
        for got, want in zip(results, expected, strict=True)
    ]
    return float(torch.stack(errors).max())  # unlike Python's max, this keeps a NaN


def check(case: Case, contestant: Contestant, tensors: Tensors, expected: Tensors) -> None:
    if contestant.formula is not None:
        expected = reference(case, contestant.formula, tensors)
    error = worst_error(case, contestant.function, tensors, expected)
    if not error <= case.tolerance:
        raise WrongResultError(f"wrong result: off by {error:.3g} of the largest value")


def set_count(case: Case) -> int:
    return min(max(ROTATION_BYTES // case.moved_bytes() + 1, 2), MOST_SETS)


class Graph:
    """Launches a function on each set of inputs in turn."""

    def __init__(
        self, function: Function, sets: list[Tensors], stream: torch.cuda.Stream, pool: Pool
    ) -> None:
        self.launches = len(sets) * -(-LEAST_LAUNCHES // len(sets))
        self.graph = torch.cuda.CUDAGraph()
        # Results stay alive for a whole rotation, or the allocator would reuse one cached buffer.
        results: list[Tensors] = [()] * len(sets)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            function(*sets[0])
            self.graph.capture_begin(pool)
            try:
                for launch in range(self.launches):
                    results[launch % len(sets)] = ()
                    results[launch % len(sets)] = function(*sets[launch % len(sets)])
            finally:
                self.graph.capture_end()
        torch.cuda.synchronize()

    def microseconds(self) -> list[float]:
        """Per launch, for each of several replays that follow an untimed one."""
        events = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
        for event in events:
            self.graph.replay()
            event.record()
        events[-1].synchronize()
        return [
            start.elapsed_time(end) * 1000 / self.launches
            for start, end in itertools.pairwise(events)
        ]


class Track:
    """A cell's inputs, and the memory for its results. Where those lie can change a time by 5%, so
    all contestants get the same few places."""

    def __init__(self, sets: list[Tensors], stream: torch.cuda.Stream) -> None:
        self.sets = sets
        self.stream = stream
        self.pools = [torch.cuda.graph_pool_handle() for _ in range(CAPTURES)]
        self.captured: list[Graph] = []  # a pool ends with its last graph

    def capture(self, function: Function) -> list[Graph]:
        graphs = [Graph(function, self.sets, self.stream, pool) for pool in self.pools]
        self.captured += graphs
        return graphs


def after_writing(function: Function | None, source: torch.Tensor) -> Function:
    """First writes the function's first input, with a kernel that has no dependent launch."""

    def call(*tensors: torch.Tensor) -> Tensors:
        torch.mul(source, 1, out=tensors[0])
        return function(*tensors) if function else ()

    return call


def fresh_times(functions: dict[str, Function], track: Track) -> dict[str, float]:
    """What each function adds to the kernel that writes its input."""
    source = track.sets[0][0].clone()
    graphs = {
        name: track.capture(after_writing(function, source))
        for name, function in {**functions, "": None}.items()
    }
    times = median_times(graphs)
    return {name: times[name] - times[""] for name in functions}


def median_times(graphs: dict[str, list[Graph]]) -> dict[str, float]:
    """Takes turns, so that a drifting clock affects all alike."""
    samples: dict[str, list[float]] = {name: [] for name in graphs}
    for _ in range(ROUNDS):
        for name, captures in graphs.items():
            samples[name] += [time for graph in captures for time in graph.microseconds()]
    return {name: statistics.median(times) for name, times in samples.items()}
