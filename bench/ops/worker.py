"""One process's share of the benchmark. All compile at once, then each has the GPU in turn."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from cases.base import Case, Function, Ways
from cells import Cell
from copy_kernel import copy, copy_input
from measure import (
    Contestant,
    Track,
    check,
    fresh_times,
    median_times,
    reference,
    set_count,
    worst_error,
)
from results import COMPILE, COPY, EAGER, FLASHINFER, SGLANG, TUNED, Result, is_peer

import archload

ERROR_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def open_variants(variants: list[str], roots: list[str]) -> dict[str, Any]:
    plugins = {name: archload.open("common_ops", variant=name, roots=roots) for name in variants}
    for plugin in plugins.values():
        plugin.load("cuda")
    return plugins


def compiled(case: Case) -> Function:
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit
    options = {"triton.enable_pdl": True}
    function: Function = torch.compile(case.formula, fullgraph=True, dynamic=False, options=options)
    return function


class Contest:
    """Everyone who can compute one cell."""

    def __init__(self, cell: Cell, variants: dict[str, Any], peers: list[str]) -> None:
        case = self.case = cell.case
        self.cell = cell
        self.variants = variants
        self.result = Result(cell.family, case.label, case.rows, case.width)
        self.contestants = [
            Contestant(name, functools.partial(case.archload, ops))
            for name, ops in variants.items()
        ]
        ways: dict[str, Callable[[], Ways]] = {
            SGLANG: case.sglang,
            FLASHINFER: lambda: case.flashinfer(importlib.import_module("flashinfer")),
            COMPILE: lambda: {"": compiled(case)} if case.formula_is_peer else {},
            EAGER: lambda: {"": case.eager} if case.formula_is_peer else {},
        }
        for peer in peers if cell.has_peers else ():
            with self.noting_failure(peer):
                for way, function in ways[peer]().items():
                    self.add_peer(f"{peer}, {way}" if way else peer, function)

    @contextlib.contextmanager
    def noting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # one failure must not cost the other figures
            self.result.missing[name] = first_line(error)

    def add_peer(self, name: str, function: Function) -> None:
        """Runs the peer once, which compiles it."""
        with self.noting_failure(name):
            function(*self.case.inputs(), *self.case.shared_inputs())
            formula = self.case.flashinfer_formula if name.startswith(FLASHINFER) else None
            self.contestants.append(Contestant(name, function, formula))
        torch.cuda.empty_cache()

    def run(self, stream: torch.cuda.Stream) -> Result:
        case = self.case
        shared = case.shared_inputs()
        sets = [case.inputs() + shared for _ in range(set_count(case))]
        sample = case.inputs() + shared  # apart from the sets, which in-place ops change
        expected = reference(case, case.formula, sample)
        track = Track(sets, stream)
        graphs = {}
        for contestant in self.contestants:
            with self.noting_failure(contestant.name):
                check(case, contestant, sample, expected)
                graphs[contestant.name] = track.capture(contestant.function)
        if not self.cell.has_peers:
            copies = Track([copy_input(case.moved_bytes()) for _ in sets], stream)
            graphs[COPY] = copies.capture(copy)
        times = self.result.times = median_times(graphs)
        if self.cell.has_peers and TUNED in times:
            # A peer that is far behind the others cannot catch up.
            limit = 3 * min((times[name] for name in times if is_peer(name)), default=0)
            rivals = {
                each.name: each.function
                for each in self.contestants
                if each.name == TUNED
                or (is_peer(each.name) and times.get(each.name, math.inf) <= limit)
            }
            self.result.fresh_times = fresh_times(rivals, track)
        if case.rows == 64 and type(case).comparable is Case.comparable:
            with self.noting_failure("errors"):
                self.find_errors()
        return self.result

    def find_errors(self) -> None:
        for dtype in ERROR_DTYPES:
            case = dataclasses.replace(self.case, dtype=dtype)
            tensors = case.inputs() + case.shared_inputs()
            expected = reference(case, case.formula, tensors)
            self.result.errors[str(dtype).removeprefix("torch.")] = {
                name: worst_error(case, functools.partial(case.archload, ops), tensors, expected)
                for name, ops in self.variants.items()
            }


def work(
    cells: list[Cell],
    variants: list[str],
    roots: list[str],
    peers: list[str],
    all_compiled: Any,
    gpu_lock: Any,
) -> list[Result]:
    try:
        torch.manual_seed(0)
        opened = open_variants(variants, roots)
        contests = [Contest(cell, opened, peers) for cell in cells]
        copy(*copy_input(1 << 20))
        torch.cuda.synchronize()
    finally:
        all_compiled.wait()
    results = []
    with gpu_lock:
        stream = torch.cuda.Stream()
        for contest in contests:
            results.append(contest.run(stream))
            torch.cuda.empty_cache()
    return results
