"""Measures common_ops against SGLang, FlashInfer, torch.compile and eager PyTorch."""

from __future__ import annotations

import argparse
import dataclasses
import importlib.metadata
import json
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import report
import sglang_kernels
from results import PEERS, PRECISE, SGLANG, TUNED, Result, is_peer

MOST_JOBS = 14


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/bench-ops"), help="results folder")
    parser.add_argument("--only", default="", help="a regular expression for the ops to measure")
    parser.add_argument("--variants", nargs="*", default=[TUNED, PRECISE])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--root", action="append", default=[], help="where the variants are")
    parser.add_argument(
        "--jobs",
        type=int,
        default=min(os.cpu_count() or 1, MOST_JOBS),
        help="processes that compile at once; timing is always one at a time",
    )
    parser.add_argument("--replay", type=Path, help="report on this results.json and run nothing")
    return parser.parse_args()


def version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "missing"


def measure_all(arguments: argparse.Namespace) -> dict[str, Any]:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # the jobs already fill the cores
    # Imported here so that --replay needs neither PyTorch nor a GPU.
    import torch
    from cells import all_cells
    from worker import work

    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a GPU, and PyTorch sees none.")
    cells = [cell for cell in all_cells() if re.search(arguments.only, cell.case.op)]
    if not cells:
        raise SystemExit(f"No op matches --only {arguments.only!r}.")
    if SGLANG in arguments.peers:
        sglang_kernels.build_all()
    jobs = max(min(arguments.jobs, len(cells)), 1)
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(jobs, context) as pool:
        common = (
            arguments.variants,
            arguments.root,
            arguments.peers,
            manager.Barrier(jobs),
            manager.Lock(),
        )
        futures = [pool.submit(work, cells[job::jobs], *common) for job in range(jobs)]
        shares = [future.result() for future in futures]
    return {
        "gpu": torch.cuda.get_device_name(),
        "versions": {name: version_of(name) for name in ("torch", "sglang", "flashinfer-python")},
        "results": [dataclasses.asdict(shares[i % jobs][i // jobs]) for i in range(len(cells))],
    }


def main() -> None:
    arguments = parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    run = json.loads(arguments.replay.read_text()) if arguments.replay else measure_all(arguments)
    (arguments.out / "results.json").write_text(json.dumps(run, indent=1))
    results = [Result(**fields) for fields in run["results"]]
    text = report.markdown(run["gpu"], run["versions"], results)
    (arguments.out / "report.md").write_text(text, encoding="utf-8")
    print(text)
    report.draw_chart(run["gpu"], results, arguments.out / "performance.svg")
    if any(not is_peer(name) for result in results for name in result.missing):
        raise SystemExit("common_ops failed or gave a wrong result; see the end of the report.")


if __name__ == "__main__":
    main()
