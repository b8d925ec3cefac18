"""Builds small libraries in many ways, and compares archload's verdicts with what the driver does.

Needs nvcc, and a GPU from 8.0 to 11.0. Fails if a library passes the gate and then does not run,
or is refused and then runs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ways import Way, all_ways

# A process for each, since a damaged library may end it.
RUN = "import ctypes, sys; print(ctypes.CDLL('./libk.so').run())"
NOT_BUILT = "was not built"


@dataclass
class Comparison:
    name: str
    gate: str  # passes, refuses, or cannot tell
    coverage: str
    check: str
    outcome: str

    @property
    def is_wrong(self) -> bool:
        if self.outcome == "runs":
            return self.gate == "refuses" or self.check == "cannot run"
        passes = self.gate == "passes" or self.check in ("runs", "compiles at first use")
        return passes or self.outcome == NOT_BUILT


def ask(archload: str, *arguments: str | Path) -> tuple[int, dict]:
    done = subprocess.run([archload, *arguments, "--json"], capture_output=True, check=False)
    return done.returncode, json.loads(done.stdout)


def run_library(folder: Path) -> str:
    done = subprocess.run(
        [sys.executable, "-c", RUN], cwd=folder, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        return "does not load"
    return "runs" if done.stdout.strip() == "0" else f"error {done.stdout.strip()}"


def compare(way: Way, top: Path, archload: str, gpu: str, driver: str) -> Comparison:
    built, shipped = top / way.name / "built", top / way.name / "shipped"
    built.mkdir(parents=True)
    shipped.mkdir()
    try:
        way.build(built, archload)
    except RuntimeError as error:
        print(error)
        return Comparison(way.name, "", "", "", NOT_BUILT)
    for name in ("libk.so", *way.also_ships):
        (built / name).rename(shipped / name)

    status, audit = ask(archload, "audit", shipped, "--require", gpu, "--driver", driver)
    choice = audit["selection"][0]["gpus"][gpu] if audit["selection"] else None
    coverage = choice["coverage"] if choice else "none"
    gate = "cannot tell" if coverage in ("partial", "unknown") else "refuses"
    packages = ask(archload, "check", shipped)[1]["packages"]
    check = packages[0]["verdict"] if packages else "no device code"
    return Comparison(
        way.name, "passes" if status == 0 else gate, coverage, check, run_library(shipped)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--archload", default="build/bin/archload")
    parser.add_argument(
        "--patchelf", action="append", default=[], help="one to edit with; repeatable"
    )
    parser.add_argument("--fatbinary", help="that of CUDA 13.4 or later, for --concat")
    parser.add_argument("--only", default="", help="the ways whose names hold this")
    parser.add_argument("--keep", help="a new folder to build in")
    options = parser.parse_args()
    archload = os.path.abspath(options.archload)
    machine = ask(archload, "doctor")[1]
    if not machine["devices"]:
        sys.exit("There is no GPU here.")
    own = machine["devices"][0]["capability"].replace(".", "")
    driver = machine["driver"]["cuda"]
    ways = [w for w in all_ways(own, options.patchelf, options.fatbinary) if options.only in w.name]

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        top = Path(options.keep or scratch).absolute()
        results = list(pool.map(lambda way: compare(way, top, archload, f"sm{own}", driver), ways))
    print(f"{machine['devices'][0]['name']}, driver for CUDA {driver}")
    print(f"{'built':40}{'audit':13}{'coverage':10}{'check':23}driver")
    for each in results:
        row = f"{each.name:40}{each.gate:13}{each.coverage:10}{each.check:23}{each.outcome}"
        print(row + ("  WRONG" if each.is_wrong else ""))
    wrong = sum(each.is_wrong for each in results)
    undecided = sum(each.gate == "cannot tell" for each in results)
    print(f"{len(results)} libraries: {wrong} wrong, {undecided} that the gate fails as doubtful")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
