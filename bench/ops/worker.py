"""One process's share of the benchmark. All compile at once, then each has the GPU in turn."""

from __future__ import annotations

import dataclasses
import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
from cases import AddNormQuantize, Case
from cells import Cell
from copy_kernel import copy, copy_input
from measure import (
    Contestant,
    Function,
    Graph,
    check,
    median_times,
    reference,
    set_count,
    worst_error,
)
from results import COMPILE, COPY, EAGER, FLASHINFER, SEPARATE, TUNED, TUNED_NO_PDL, Result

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


def flashinfer(case: Case) -> Function | None:
    return case.flashinfer(importlib.import_module("flashinfer"))


class Contest:
    """Everyone who can compute one cell."""

    def __init__(self, cell: Cell, variants: dict[str, Any]) -> None:
        case = self.case = cell.case
        self.variants = variants
        self.result = Result(
            cell.family, case.op, case.rows, case.width, case.moved_bytes(), case.flashinfer_has_pdl
        )
        self.ours = [
            Contestant(name, functools.partial(case.archload, ops, True))
            for name, ops in variants.items()
        ]
        if TUNED in variants:
            ops = variants[TUNED]
            self.ours.append(Contestant(TUNED_NO_PDL, functools.partial(case.archload, ops, False)))
            if isinstance(case, AddNormQuantize):
                self.ours.append(Contestant(SEPARATE, functools.partial(case.separately, ops)))
        self.peers: list[Contestant] = []
        if cell.has_peers:
            self.add_peer(EAGER, lambda: case.eager)
            self.add_peer(COMPILE, lambda: compiled(case))
            self.add_peer(FLASHINFER, lambda: flashinfer(case), case.flashinfer_formula)

    def add_peer(
        self, name: str, make: Callable[[], Function | None], formula: Function | None = None
    ) -> None:
        """Runs the peer once, which compiles it."""
        try:
            function = make()
            if function is not None:
                function(*self.case.inputs(), *self.case.shared_inputs())
                self.peers.append(Contestant(name, function, formula))
        except Exception as error:  # whatever stops a peer, it is shown as missing
            self.result.missing[name] = first_line(error)
        torch.cuda.empty_cache()

    def run(self, stream: torch.cuda.Stream) -> Result:
        case = self.case
        shared = case.shared_inputs()
        sets = [case.inputs() + shared for _ in range(set_count(case))]
        sample = case.inputs() + shared  # apart from the sets, which in-place ops change
        expected = reference(case, case.formula, sample)
        graphs = {}
        for contestant in self.ours + self.peers:
            try:
                check(case, contestant, sample, expected)
                graphs[contestant.name] = Graph(contestant.function, sets, stream)
            except Exception as error:  # one failure must not cost the other figures
                self.result.missing[contestant.name] = first_line(error)
        copy_sets = [copy_input(case.moved_bytes()) for _ in sets]
        graphs[COPY] = Graph(copy, copy_sets, stream)
        self.result.times = median_times(graphs)
        if case.rows == 64:
            self.find_errors()
        return self.result

    def find_errors(self) -> None:
        for dtype in ERROR_DTYPES:
            case = dataclasses.replace(self.case, dtype=dtype)
            tensors = case.inputs() + case.shared_inputs()
            expected = reference(case, case.formula, tensors)
            self.result.errors[str(dtype).removeprefix("torch.")] = {
                name: worst_error(
                    case, functools.partial(case.archload, ops, True), tensors, expected
                )
                for name, ops in self.variants.items()
            }


def work(
    cells: list[Cell], variants: list[str], roots: list[str], all_compiled: Any, gpu_lock: Any
) -> list[Result]:
    try:
        torch.manual_seed(0)
        opened = open_variants(variants, roots)
        contests = [Contest(cell, opened) for cell in cells]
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
